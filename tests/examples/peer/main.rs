//! A node or a gateway on a virtual clock, driven through one line of JSON for each request.
//!
//! `scripts/check-compatibility` builds this program against today's crates and against each
//! release's, so that any two can talk. It may therefore use only the first release's public API,
//! except behind a feature.

#![allow(deprecated, reason = "what was released must go on working")]
#![allow(unexpected_cfgs, reason = "a release does not know the later features")]

mod gateway;
mod node;
#[cfg(feature = "updates")]
mod trial;

use serde_json::Value;

fn main() {
    let role = std::env::args().nth(1);
    let mut handle: Box<dyn FnMut(&Value) -> Value> = match role.as_deref() {
        Some("node") => {
            let mut board = node::Board::new();
            Box::new(move |request| board.handle(request))
        }
        Some("gateway") => {
            let mut host = gateway::Host::new();
            Box::new(move |request| host.handle(request))
        }
        _ => panic!("usage: peer node|gateway"),
    };
    for line in std::io::stdin().lines() {
        println!("{}", handle(&serde_json::from_str(&line.unwrap()).unwrap()));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(text(value)).unwrap()
}

fn byte_strings(list: &Value) -> impl Iterator<Item = Vec<u8>> {
    list.as_array().into_iter().flatten().map(bytes)
}
