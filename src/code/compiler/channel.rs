//! Messages over a Unix socket that never blocks, so that no process can hold up another.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each message follows its length.
const HEADER: usize = size_of::<usize>();

pub struct Channel {
    stream: UnixStream,
    unsent: Vec<u8>,
    received: Vec<u8>,
}

impl Channel {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream, unsent: Vec::new(), received: Vec::new() })
    }

    /// What the socket has no room for goes out with later calls of [`Self::receive`].
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.unsent.extend(bytes.len().to_ne_bytes().into_iter().chain(bytes));
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The next message, if all of it has come. It is an error if the other end has closed, but
    /// only after all that it has sent.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let (flushed, read) = (self.flush(), self.stream.read_to_end(&mut self.received));
        if let Some((header, rest)) = self.received.split_first_chunk()
            && let Some(bytes) = rest.get(..usize::from_ne_bytes(*header))
        {
            let message = postcard::from_bytes(bytes).map_err(io::Error::other)?;
            self.received = self.received.split_off(HEADER + bytes.len());
            return Ok(Some(message));
        }
        match read {
            Err(error) if error.kind() == ErrorKind::WouldBlock => flushed.map(|()| None),
            Err(error) => Err(error),
            Ok(_) => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    /// What to wait for before [`Self::receive`] is worth calling again.
    pub fn interest(&self) -> Interest {
        let writing = if self.unsent.is_empty() { 0 } else { libc::POLLOUT };
        Interest { events: libc::POLLIN | writing, ..readable(self.stream.as_raw_fd()) }
    }
}

pub type Interest = libc::pollfd;

pub fn readable(fd: RawFd) -> Interest {
    Interest { fd, events: libc::POLLIN, revents: 0 }
}

/// Sleeps until one of these is ready, a signal arrives or the time is up. No signal is blocked
/// meanwhile, if `unblocks` says so. False if nothing has happened.
#[allow(unsafe_code)]
pub fn wait(interests: &mut [Interest], time: Option<std::time::Duration>, unblocks: bool) -> bool {
    let time = time.map(|time| libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    });
    // SAFETY: zeroes are an empty set of signals, and each pointer is null or to a live value.
    unsafe {
        let (time, mask) = (time.as_ref(), unblocks.then(|| std::mem::zeroed()));
        let time = time.map_or(std::ptr::null(), std::ptr::from_ref);
        let mask = mask.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        libc::ppoll(interests.as_mut_ptr(), interests.len() as _, time, mask) != 0
    }
}
