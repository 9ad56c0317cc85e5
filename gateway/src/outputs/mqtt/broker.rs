//! Handing messages to the broker, and knowing that it took them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, PubAckReason, PublishNoticeError, PublishOptions, QoS, RetainForwardRule,
    SubscribeFilterInput, SubscribeNoticeError,
};
use serde::Serialize;
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};

use super::Retries;
use super::connection::Abilities;
use super::suspects::{Suspects, Trace};

pub(super) const ONLINE: &str = "online";
pub(super) const OFFLINE: &str = "offline";

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes that a packet has beside its topic and payload.
const PACKET_OVERHEAD: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Message {
    pub(super) topic: String,
    pub(super) payload: String,
    pub(super) retain: bool,
}

impl Message {
    pub(super) fn json(topic: String, value: &impl Serialize) -> Self {
        let payload = serde_json::to_string(value).expect("our maps have only text as keys");
        Self { topic, payload, retain: false }
    }

    /// An empty payload makes the broker forget the topic.
    pub(super) fn retained(topic: String, payload: impl Into<String>) -> Self {
        Self { topic, payload: payload.into(), retain: true }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the broker refused {topic:?} ({reason}); check its access rules and limits")]
pub(super) struct Refusal {
    pub(super) topic: String,
    pub(super) reason: String,
    /// It is only busy, and the same message will do later.
    pub(super) is_passing: bool,
}

impl Refusal {
    fn of(topic: &str, reason: impl ToString) -> Self {
        Self { topic: topic.to_owned(), reason: reason.to_string(), is_passing: false }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The connection is of no more use.
    #[error("{0}")]
    Lost(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] crate::Error),
}

impl Fault {
    fn lost(cause: impl fmt::Display) -> Self {
        Self::Lost(cause.to_string())
    }
}

/// One connection to the broker. Its queue needs no bound, since each caller waits until the broker
/// has answered what it queued.
pub(super) struct Broker {
    pub(super) client: AsyncClient,
    pub(super) abilities: Abilities,
    pub(super) suspects: Rc<RefCell<Suspects>>,
    unused_filter: String,
    /// The messages on their way, by a number of our own.
    unanswered: RefCell<BTreeMap<u64, Trace>>,
    /// A suspect has the connection to itself.
    turn: RwLock<()>,
}

impl Broker {
    pub(super) fn new(
        client: AsyncClient,
        abilities: Abilities,
        suspects: Rc<RefCell<Suspects>>,
        unused_filter: String,
    ) -> Self {
        let (unanswered, turn) = Default::default();
        Self { client, abilities, suspects, unused_filter, unanswered, turn }
    }

    pub(super) fn into_unanswered(self) -> Vec<Trace> {
        self.unanswered.into_inner().into_values().collect()
    }

    /// Publishes, and waits until the broker has accepted everything.
    pub(super) async fn deliver(&self, messages: &[Message]) -> Result<(), Fault> {
        self.deliver_counting(messages, |_| ()).await
    }

    /// Also tells `accepted` the index of each message accepted, in order, even after a refusal.
    pub(super) async fn deliver_counting(
        &self,
        messages: &[Message],
        mut accepted: impl FnMut(usize),
    ) -> Result<(), Fault> {
        let mut first_refusal = None;
        let note = |index, answer: Result<(), _>| match answer {
            Ok(()) => accepted(index),
            Err(refusal) => first_refusal = first_refusal.take().or(Some(refusal)),
        };
        self.deliver_each(messages, note).await?;
        first_refusal.map_or(Ok(()), |refusal| Err(Fault::Refused(refusal)))
    }

    /// Tells `answered` the index of each message and its fate, in order. It fails only if the
    /// connection is lost.
    pub(super) async fn deliver_each(
        &self,
        messages: &[Message],
        mut answered: impl FnMut(usize, Result<(), Refusal>),
    ) -> Result<(), Fault> {
        let mut start = 0;
        while start < messages.len() {
            let rest = &messages[start..];
            let tell = |index, answer| answered(start + index, answer);
            start += match rest.iter().position(|message| self.doubts(message)) {
                Some(0) => {
                    let _alone = self.turn.write().await;
                    self.send(&rest[..1], tell).await?;
                    self.acquit(&rest[0]);
                    1
                }
                doubted => {
                    let (_together, count) =
                        (self.turn.read().await, doubted.unwrap_or(rest.len()));
                    self.send(&rest[..count], tell).await?;
                    count
                }
            };
        }
        Ok(())
    }

    /// The reason not to send a message at all, since that would cost the whole connection.
    fn obstacle(&self, Message { topic, payload, .. }: &Message) -> Option<&'static str> {
        let ban = || self.suspects.borrow().ban(topic, payload.len(), Instant::now());
        let fits = topic.len() + payload.len() + PACKET_OVERHEAD <= self.abilities.max_packet;
        if fits { ban().map(|cause| cause.reason()) } else { Some("too large") }
    }

    fn doubts(&self, message: &Message) -> bool {
        self.suspects.borrow().doubts(&message.topic, message.payload.len())
            && self.obstacle(message).is_none()
    }

    fn acquit(&self, message: &Message) {
        self.suspects.borrow_mut().acquit(&message.topic, message.payload.len());
    }

    fn note_unanswered(&self, topic: &str, size: usize) -> u64 {
        let mut unanswered = self.unanswered.borrow_mut();
        let number = unanswered.last_key_value().map_or(0, |(last, _)| last + 1);
        unanswered.insert(number, (topic.to_owned(), size));
        number
    }

    async fn send(
        &self,
        messages: &[Message],
        mut answered: impl FnMut(usize, Result<(), Refusal>),
    ) -> Result<(), Fault> {
        let mut notices = Vec::with_capacity(messages.len());
        for message @ Message { topic, payload, retain } in messages {
            if let Some(obstacle) = self.obstacle(message) {
                notices.push(Err(Refusal::of(topic, obstacle)));
                continue;
            }
            let options =
                PublishOptions::new(self.abilities.qos).retain(*retain && self.abilities.retains);
            let notice = self.client.try_publish_tracked(topic, payload.as_str(), options);
            let number = self.note_unanswered(topic, payload.len());
            notices.push(Ok((number, notice.map_err(Fault::lost)?)));
        }
        // Nothing is acknowledged at QoS 0, but an answer to a later packet shows that it arrived.
        if self.abilities.qos == QoS::AtMostOnce {
            self.round_trip().await?;
        }
        for (index, (notice, message)) in notices.into_iter().zip(messages).enumerate() {
            let (number, notice) = match notice {
                Ok(sent) => sent,
                Err(refusal) => {
                    answered(index, Err(refusal));
                    continue;
                }
            };
            let outcome = match answer(notice.wait_completion_async()).await? {
                Ok(()) => Ok(()),
                Err(PublishNoticeError::V5PubAck(reason)) => Err(Refusal {
                    is_passing: matches!(
                        reason,
                        PubAckReason::QuotaExceeded | PubAckReason::PacketIdentifierInUse
                    ),
                    ..Refusal::of(&message.topic, format_args!("{reason:?}"))
                }),
                Err(cause) => return Err(Fault::lost(cause)),
            };
            self.unanswered.borrow_mut().remove(&number);
            answered(index, outcome);
        }
        Ok(())
    }

    /// Subscribes to what is published from now on, with each message's retain flag as it was sent.
    /// The broker keeps for our absence only what comes at QoS 1.
    pub(super) async fn subscribe(&self, filter: &str, qos: QoS) -> Result<(), Fault> {
        let subscription = SubscribeFilterInput::new(filter, qos)
            .retain_forward_rule(RetainForwardRule::Never)
            .preserve_retain(true);
        // A broker may hang up on a subscription as on a message.
        if let Some(ban) = self.suspects.borrow().ban(filter, 0, Instant::now()) {
            return Err(Refusal::of(filter, ban.reason()).into());
        }
        let notice = self.client.try_subscribe_many_tracked([subscription]).map_err(Fault::lost)?;
        let number = self.note_unanswered(filter, 0);
        let outcome = answer(notice.wait_completion_async()).await?;
        if let Ok(()) | Err(SubscribeNoticeError::V5SubAckFailure(_)) = outcome {
            self.unanswered.borrow_mut().remove(&number);
            self.suspects.borrow_mut().acquit(filter, 0);
        }
        outcome.map_err(|error| match error {
            SubscribeNoticeError::V5SubAckFailure(reasons) => {
                Refusal::of(filter, format_args!("{reasons:?}")).into()
            }
            cause => Fault::lost(cause),
        })
    }

    /// The broker may refuse, or have no such subscription.
    pub(super) async fn unsubscribe(&self, filter: &str) -> Result<(), Fault> {
        let notice = self.client.try_unsubscribe_tracked(filter).map_err(Fault::lost)?;
        answer(notice.wait_async()).await?.map(drop).map_err(Fault::lost)
    }

    pub(super) async fn round_trip(&self) -> Result<(), Fault> {
        self.unsubscribe(&self.unused_filter).await
    }
}

async fn answer<T>(awaited: impl Future<Output = T>) -> Result<T, Fault> {
    timeout(ANSWER_TIMEOUT, awaited).await.map_err(|_| Fault::lost("it acknowledges nothing"))
}

/// Repeats `step`, which returns how long to rest, until the connection is lost, and returns the
/// cause. A step that fails for another reason is tried again, and holds up no other job.
pub(super) async fn keep_doing(
    job: &str,
    mut step: impl AsyncFnMut() -> Result<Duration, Fault>,
) -> String {
    let mut retries = Retries::default();
    loop {
        match step().await {
            Ok(rest) => {
                retries.failures = 0;
                // Even a sleep of no length lasts until the timer's next tick.
                match rest.is_zero() {
                    true => tokio::task::yield_now().await,
                    false => sleep(rest).await,
                }
            }
            Err(Fault::Lost(cause)) => return cause,
            Err(cause) => {
                retries.report(format_args!("MQTT: cannot {job}, and will keep trying: {cause}"));
                retries.back_off().await;
            }
        }
    }
}
