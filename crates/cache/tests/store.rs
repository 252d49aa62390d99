//! The store's promises: one compiler per Program, bounded size, and never another's bytes.

use std::time::Duration;

use jit_cache::{Key, Origin, Price, Region, Store, Verdict};

fn with_store(size: usize, test: impl FnOnce(&mut Store<'_>, &dyn Fn(u64) -> Key)) {
    let region = Region::private(size).unwrap();
    region.with(Duration::ZERO, |store| test(store, &|n| region.key(n))).unwrap();
}

fn object(n: u64) -> Vec<u8> {
    vec![n as u8; 3000 + (n * 37 % 2000) as usize]
}

fn publish(store: &mut Store<'_>, key: Key, n: u64) {
    store.publish(&[key], n, &object(n), Duration::ZERO, Origin::default());
}

#[test]
fn earnings_add_up_until_one_caller_gets_a_claim_that_lasts_a_while() {
    with_store(1 << 16, |store, key| {
        let [earned, own, start] = [40, 30, 70].map(Duration::from_micros);
        let price = Price { own, start, idle_seconds: 10 };
        let verdicts = [50, 50, 50, 50, 1000].map(|now| store.earn(key(1), earned, price, now));
        use Verdict::*;
        assert_eq!(verdicts, [Wait, Wait, Compile, Wait, Compile]);
        assert_eq!(store.earnings(key(1)), earned * 5);
        assert_eq!(store.earn(key(2), earned, price, 1001), Compile, "the compiler is running");
    });
}

#[test]
fn a_full_ring_evicts_and_never_gives_overwritten_bytes() {
    with_store(1 << 17, |store, key| {
        for n in 0..500 {
            publish(store, key(n), n);
            store.count_use(key(n / 2), 0);
            for earlier in 0..=n {
                if let Some(code) = store.code(key(earlier)) {
                    assert_eq!(store.object(code), object(earlier));
                }
            }
        }
        assert_eq!(store.entries().count() as u64 + store.evictions(), 500);
        assert!(store.entries().map(|(_, code)| code.size).sum::<usize>() < 1 << 17);
    });
}

#[test]
fn code_that_is_used_outlives_code_that_is_not() {
    with_store(1 << 17, |store, key| {
        for n in 0..500 {
            publish(store, key(n), n);
            store.count_use(key(0), 0);
        }
        let kept = store.code(key(0)).unwrap();
        assert_eq!(store.object(kept), object(0));
        assert_eq!(store.code(key(1)), None);
    });
}

#[test]
fn the_smallest_store_keeps_no_code() {
    with_store(0, |store, key| {
        publish(store, key(1), 1);
        assert_eq!(store.code(key(1)), None);
    });
}
