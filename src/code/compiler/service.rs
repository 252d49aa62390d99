//! The background worker that has the cluster's one [`Dispatcher`]. It runs no LLVM itself, and
//! sleeps while there is no work.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;

use pgrx::pg_sys::Datum;
use rustc_hash::FxHashSet;
use socket2::{Domain, SockAddr, Socket, Type};

use super::channel::{self, Channel};
use super::dispatcher::Dispatcher;
use super::order::Order;
use crate::pg::{log, worker};

/// In the data directory, and so only for the server's user. Backups leave this folder's files out.
const SOCKET: &str = "pg_stat_tmp/jit_provider.socket";
/// A backend is connected only while a query of its has an order open. More wait to be accepted.
const MOST_CLIENTS: usize = 512;

struct Client {
    channel: Channel,
    orders: FxHashSet<u64>,
}

/// Has the postmaster start it.
pub fn register() {
    worker::register("jit_provider compiler", "jit_provider_serve");
}

pub fn connect() -> io::Result<Channel> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.connect(&SockAddr::unix(SOCKET)?)?;
    Channel::new(socket.into())
}

/// Any exit but a crash has the postmaster start it again, and leaves the cluster alone.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C-unwind" fn jit_provider_serve(_: Datum) {
    worker::begin();
    if let Ok(Err(error)) = std::panic::catch_unwind(serve) {
        log::note(&format!("jit_provider's compiler cannot serve on \"{SOCKET}\": {error}"));
    }
    let _ = std::fs::remove_file(SOCKET);
    worker::exit();
}

fn serve() -> io::Result<()> {
    let _ = std::fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    listener.set_nonblocking(true)?;
    let (mut dispatcher, mut clients) = (Dispatcher::default(), Vec::new());
    while !worker::is_asked_to_end() {
        let accepted = listener.incoming().map_while(Result::ok).take(MOST_CLIENTS - clients.len());
        let channels = accepted.filter_map(|stream| Channel::new(stream).ok());
        clients.extend(channels.map(|channel| Client { channel, orders: FxHashSet::default() }));
        clients.retain_mut(|client| client.hand_in_orders(&mut dispatcher));
        for receipt in dispatcher.advance() {
            let owner =
                clients.iter_mut().find_map(|it| it.orders.remove(&receipt.id).then_some(it));
            // One that has gone is noticed when it is next read from.
            owner.map(|client| client.channel.send(&receipt));
        }

        let mut interests = vec![channel::readable(worker::postmaster_pipe())];
        if clients.len() < MOST_CLIENTS {
            interests.push(channel::readable(listener.as_raw_fd()));
        }
        interests
            .extend(dispatcher.interests().chain(clients.iter().map(|it| it.channel.interest())));
        channel::wait(&mut interests, dispatcher.patience(), true);
        let has_postmaster_died = interests[0].revents != 0;
        if has_postmaster_died {
            break;
        }
    }
    Ok(())
}

impl Client {
    /// False if it has gone. What it has ordered for the background is still done.
    fn hand_in_orders(&mut self, dispatcher: &mut Dispatcher) -> bool {
        loop {
            match self.channel.receive::<Order>() {
                Ok(None) => return true,
                Ok(Some(order)) => {
                    self.orders.insert(order.id);
                    dispatcher.submit(order);
                }
                Err(_) => {
                    dispatcher.withdraw(|id| self.orders.contains(&id));
                    return false;
                }
            }
        }
    }
}
