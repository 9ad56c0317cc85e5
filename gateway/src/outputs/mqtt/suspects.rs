//! Finding the message that a broker hangs up on.
//!
//! Some brokers refuse a message by ending the connection. Whatever was then unanswered is sent
//! alone the next time, and a message that ends a connection by itself is held back for a while.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const FIRST_BAN: Duration = Duration::from_secs(60);
const LONGEST_BAN: Duration = Duration::from_secs(3600);
/// Past this many suspects or topics, all are forgotten and found anew.
const MOST_REMEMBERED: usize = 100_000;

/// A message's topic, and the size of its payload.
pub(super) type Trace = (String, usize);

/// What the end of a connection says about the messages that were on their way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HangUp {
    TooLarge,
    Forbidden,
    Unexplained,
}

impl HangUp {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::TooLarge => "too large",
            Self::Forbidden => "NotAuthorized",
            Self::Unexplained => "it hangs up",
        }
    }
}

/// Outlasts the connections.
#[derive(Default)]
pub(super) struct Suspects {
    /// How often each has been alone on a connection that ended.
    strikes: HashMap<Trace, u8>,
    /// By topic, or for every topic.
    bans: HashMap<Option<String>, Ban>,
    /// Access rules go by device. After one of its sensors, the others wait until this, so that
    /// finding out about them all costs a connection only now and then.
    holds: HashMap<String, (HangUp, Instant)>,
}

struct Ban {
    cause: HangUp,
    /// It holds for payloads of at least this size.
    size: usize,
    length: Duration,
    until: Instant,
}

impl Suspects {
    /// Returns whether the culprit is now known.
    pub(super) fn note(&mut self, cause: HangUp, mut unanswered: Vec<Trace>, now: Instant) -> bool {
        if self.strikes.len().max(self.bans.len()) >= MOST_REMEMBERED {
            *self = Self::default();
        }
        let largest = unanswered.iter().map(|(_, size)| *size).max();
        let (topic, size) = match (cause, largest, &mut unanswered[..]) {
            (HangUp::TooLarge, Some(size), _) => {
                // Others of them may be too large as well.
                self.strikes.extend(unanswered.into_iter().map(|trace| (trace, 0)));
                (None, size)
            }
            (HangUp::Forbidden, _, [(topic, _)]) => (Some(topic.clone()), 0),
            // Once may be the network's fault.
            (HangUp::Unexplained, _, [only])
                if self.strikes.get(only) >= Some(&1) || self.hold_on(&only.0).is_some() =>
            {
                (Some(only.0.clone()), only.1)
            }
            (.., all) => {
                let strike = u8::from(all.len() == 1);
                for trace in unanswered {
                    *self.strikes.entry(trace).or_default() |= strike;
                }
                return false;
            }
        };
        let length = match self.bans.get(&topic) {
            _ if cause == HangUp::TooLarge => LONGEST_BAN,
            Some(last) if last.until <= now => LONGEST_BAN.min(2 * last.length),
            Some(last) => last.length,
            None => FIRST_BAN,
        };
        if let Some(device) = topic.as_deref().and_then(device_of) {
            self.holds.insert(device.to_owned(), (cause, now + FIRST_BAN));
        }
        self.bans.insert(topic, Ban { cause, size, length, until: now + length });
        true
    }

    fn hold_on(&self, topic: &str) -> Option<(HangUp, Instant)> {
        (!self.holds.is_empty()).then(|| self.holds.get(device_of(topic)?).copied()).flatten()
    }

    fn bans_on(&self, topic: &str, size: usize) -> impl Iterator<Item = &Ban> {
        let keys = (!self.bans.is_empty()).then(|| [None, Some(topic.to_owned())]);
        keys.into_iter()
            .flatten()
            .filter_map(|key| self.bans.get(&key))
            .filter(move |ban| size >= ban.size)
    }

    /// Why a message must not be sent now.
    pub(super) fn ban(&self, topic: &str, size: usize, now: Instant) -> Option<HangUp> {
        let bans = self.bans_on(topic, size).map(|ban| (ban.cause, ban.until));
        bans.chain(self.hold_on(topic)).find(|(_, until)| now < *until).map(|(cause, _)| cause)
    }

    /// Whether a message that is not banned must be sent alone.
    pub(super) fn doubts(&self, topic: &str, size: usize) -> bool {
        self.bans_on(topic, size).next().is_some()
            || self.hold_on(topic).is_some()
            || !self.strikes.is_empty() && self.strikes.contains_key(&(topic.to_owned(), size))
    }

    /// The broker has answered this message.
    pub(super) fn acquit(&mut self, topic: &str, size: usize) {
        self.strikes.remove(&(topic.to_owned(), size));
        for key in [None, Some(topic.to_owned())] {
            if self.bans.get(&key).is_some_and(|ban| size >= ban.size) {
                self.bans.remove(&key);
            }
        }
    }

    /// Has every banned message tried again.
    pub(super) fn pardon(&mut self, now: Instant) {
        self.bans.values_mut().for_each(|ban| ban.until = now);
        self.holds.clear();
    }
}

/// The part of a sensor's topic that its device's other sensors share.
fn device_of(topic: &str) -> Option<&str> {
    let (device, _) = topic.rsplit_once('/')?;
    matches!(device.rsplit('/').nth(1)?, "readings" | "state").then_some(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traces(all: &[(&str, usize)]) -> Vec<Trace> {
        all.iter().map(|&(topic, size)| (topic.to_owned(), size)).collect()
    }

    #[test]
    fn a_size_is_learnt_at_once() {
        let (mut suspects, now) = (Suspects::default(), Instant::now());
        assert!(suspects.note(HangUp::TooLarge, traces(&[("a", 10), ("b", 3000)]), now));
        assert_eq!(
            [2999, 3000].map(|size| suspects.ban("c", size, now)),
            [None, Some(HangUp::TooLarge)]
        );
    }

    #[test]
    fn the_other_sensors_of_a_device_wait_their_turn() {
        let (mut suspects, now) = (Suspects::default(), Instant::now());
        assert!(suspects.note(HangUp::Forbidden, traces(&[("f/readings/lab/a", 9)]), now));
        let is_held = |topic, at| suspects.ban(topic, 9, at).is_some();
        assert!(is_held("f/readings/lab/b", now) && !is_held("f/readings/yard/a", now));
        assert!(
            !is_held("f/readings/lab/b", now + FIRST_BAN) && suspects.doubts("f/readings/lab/b", 9)
        );
    }

    #[test]
    fn a_silent_hang_up_convicts_only_a_message_that_was_twice_alone() {
        let (mut suspects, now) = (Suspects::default(), Instant::now());
        assert!(!suspects.note(HangUp::Unexplained, traces(&[("a", 9), ("b", 9)]), now));
        assert!(suspects.doubts("a", 9) && !suspects.doubts("c", 9));
        suspects.acquit("a", 9);
        assert!(!suspects.doubts("a", 9));
        assert!(!suspects.note(HangUp::Unexplained, traces(&[("b", 9)]), now));
        assert!(suspects.note(HangUp::Unexplained, traces(&[("b", 9)]), now));
        assert!(suspects.ban("b", 9, now).is_some() && suspects.ban("a", 9, now).is_none());

        let later = now + FIRST_BAN;
        assert!(suspects.ban("b", 9, later).is_none() && suspects.doubts("b", 9));
        assert!(suspects.note(HangUp::Unexplained, traces(&[("b", 9)]), later));
        assert!(suspects.ban("b", 9, later + FIRST_BAN).is_some());
        suspects.acquit("b", 9);
        assert!(!suspects.doubts("b", 9));
    }
}
