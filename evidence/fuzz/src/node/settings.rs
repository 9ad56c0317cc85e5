//! The operator's settings, from a gateway that may say anything about them.

use fyber_fuzz::messages::written;
use fyber_fuzz::{Input, reach};
use fyber_proto::Value;
use fyber_proto::setting::{Digest, Held, MAX_REJECTION, MAX_SETTINGS, Rejection, Setting};
use fyber_proto::wire::Reader;
use fyber_proto::wire::call::Response;

use crate::gateway::Gateway;

impl Gateway {
    pub fn serve_settings(&mut self, count: u8, mut tail: Reader<'_>) -> Vec<u8> {
        assert!(usize::from(count) <= MAX_SETTINGS, "the node holds {count} settings");
        let held: Vec<Held> = (0..count).map(|_| tail.get().expect("a short report")).collect();
        if !tail.0.is_empty() {
            let rejection: Rejection<'_> = tail.get().expect("a malformed rejection");
            assert!(rejection.reason.len() <= MAX_REJECTION, "too long a reason");
            reach("a rejected setting");
        }
        let Some(choices) = self.plan.settings.pop_front() else {
            return written(|out| out.put(&Response::Done));
        };
        let input = &mut Input(&choices);
        let (kind, index) = (input.below(4), input.below(MAX_SETTINGS + 8));
        let unknown =
            Held { key: Digest::default(), content: Digest::default(), is_rejected: true };
        let Held { key, content, .. } = held.get(index).copied().unwrap_or(unknown);
        let mut response = match kind {
            0 => written(|out| out.put(&Response::Remove { key })),
            1 => written(|out| out.put(&Response::Explain { content })),
            _ => {
                let text = "x".repeat(input.byte().into());
                let value = if kind == 2 { Value::Text(&text) } else { Value::Integer(1) };
                written(|out| out.put(&(Response::Set, Setting { key: &index.to_string(), value })))
            }
        };
        if input.damage(&mut response) {
            self.ledger.is_garbled = true;
        }
        // No piece can carry an empty message.
        response.resize(response.len().max(1), 0);
        response
    }
}
