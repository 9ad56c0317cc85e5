//! Settings: what an operator wants, and what a device says that it holds.

use fyber_fuzz::Input;
use fyber_fuzz::messages::written;
use fyber_gateway::{Gateway, Target, Value};
use fyber_proto::setting::{Digest, Held, Rejection, Setting};
use fyber_proto::wire::call::Request;

const KEYS: [&str; 3] = ["a", "b", "c"];

/// Any of these may be refused.
pub fn change(gateway: &mut Gateway, name: &str, input: &mut Input<'_>) {
    let target = if input.flag() { Target::All } else { Target::Device(name.into()) };
    match (input.pick(&KEYS), input.below(4)) {
        (key, 3) => drop(gateway.unset_setting(&target, key)),
        (key, value) => drop(gateway.set_setting(&target, key, &Value::Integer(value as i64))),
    }
}

pub fn any_report(input: &mut Input<'_>) -> (Request<'static>, Vec<u8>) {
    let count = input.below(32) as u8;
    let mut tail = Vec::new();
    for _ in 0..count {
        let Held { content, is_rejected, .. } = any_held(input, &mut tail);
        if is_rejected && input.flag() {
            let rejection = Rejection { content, reason: input.text() };
            tail.extend(written(|out| out.put(&rejection)));
        }
    }
    (Request::Settings { held: count }, tail)
}

fn any_held(input: &mut Input<'_>, tail: &mut Vec<u8>) -> Held {
    let (key, value) = (input.pick(&KEYS), fyber_proto::Value::Integer(input.below(3) as i64));
    let content = Digest::of(&written(|out| out.put(&Setting { key, value })));
    let held = Held { key: Digest::of(key.as_bytes()), content, is_rejected: input.flag() };
    tail.extend(written(|out| out.put(&held)));
    held
}
