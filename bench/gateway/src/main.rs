//! The gateway's peers. `scripts/bench-gateway` builds and runs this.

#![forbid(unsafe_code)]

mod echo;
mod exchange;
mod gateway;
mod noise;
mod tls;

use std::env;
use std::time::Duration;

use fyber_proto::Suite;
use nix::time::ClockId;

/// Each round gives every subject a batch, so that all meet the same load from other processes.
const ROUNDS: usize = 200;
/// Handshakes that go step by step together, so that reading the clock costs next to nothing.
const BATCH: usize = 32;

/// What the server's side of some handshakes took.
#[derive(Clone, Copy, Default)]
struct Cost {
    protocol: Duration,
    /// Fyber's alone: the peers are handed their clients' keys, and record nothing.
    store: Duration,
    bytes: usize,
}

/// Runs a batch of handshakes, and panics unless both ends finish each.
type Subject = Box<dyn FnMut() -> Cost>;

fn thread_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("the thread's clock").into()
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = thread_time();
    let result = work();
    *total += thread_time() - start;
    result
}

fn handshakes(only: Option<&str>) {
    let (small, hybrid) = (Suite::FYBER576, Suite::FYBER768_X25519);
    let mut subjects = vec![
        ("full fyber576", exchange::full(small)),
        ("full fyber576 core", gateway::full(small)),
        ("full clatter", noise::pq_ik()),
        ("full fyber768+x25519", exchange::full(hybrid)),
        ("full fyber768+x25519 core", gateway::full(hybrid)),
        ("full rustls", tls::handshakes(false)),
        ("resume fyber", exchange::resume(hybrid)),
        ("resume fyber core", gateway::resume(hybrid)),
        ("resume rustls", tls::handshakes(true)),
    ];
    subjects.retain(|&(name, _)| only.is_none_or(|only| only == name));
    let mut costs = vec![Vec::new(); subjects.len()];
    for _ in 0..ROUNDS {
        subjects.iter_mut().zip(&mut costs).for_each(|((_, run), costs)| costs.push(run()));
    }
    for ((name, _), mut costs) in subjects.into_iter().zip(costs) {
        let mut microseconds = |part: fn(&Cost) -> Duration| {
            costs.sort_by_key(part);
            part(&costs[ROUNDS / 10]).as_secs_f64() * 1e6 / BATCH as f64
        };
        let (us, store_us) = (microseconds(|cost| cost.protocol), microseconds(|cost| cost.store));
        let bytes = costs[0].bytes / BATCH;
        println!(r#"{{"name":"{name}","us":{us:.1},"store_us":{store_us:.1},"bytes":{bytes}}}"#);
    }
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["handshakes"] => handshakes(None),
        ["handshakes", only] => handshakes(Some(only)),
        ["echo"] => println!(r#"{{"echoes_per_cpu_second":{:.0}}}"#, echo::rate()),
        _ => panic!("expected `handshakes [NAME]` or `echo`"),
    }
}
