//! The commands that have arrived, and for how long each may have waited at the broker.
//!
//! The broker keeps our session, and with it the commands that are published while we are away. It
//! does not say when they were published, so they count as being as old as our absence.

use std::cell::Cell;
use std::time::Duration;

use rumqttc::{AsyncClient, Publish, QoS};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::broker::{Broker, Fault};
use super::connection::{SESSION_SECONDS, client_id};
use super::{MqttConfig, Retries, SharedStore};
use crate::{Gateway, Result, Timestamp};

/// Messages that may wait for the store, and refusals that may wait for the broker.
pub(super) const MAX_WAITING: usize = 10_000;
/// A broker with more to deliver has at least this many messages on their way. RabbitMQ's is 10.
const SMALLEST_WINDOW: usize = 8;
/// For a broker to begin with what it has kept.
const QUIET: Duration = Duration::from_millis(250);
/// The way from a publisher to us.
const DELAY_MILLIS: i64 = 1000;
/// Several gateways' clocks may differ by this much.
const SKEW_MILLIS: i64 = 60_000;
const SAVE_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Letter {
    pub(super) message: Publish,
    /// From when to when we were away, if it may have been published meanwhile.
    pub(super) absence: Option<(Timestamp, Timestamp)>,
    /// The earliest that it may have reached this machine.
    arrived: Timestamp,
    /// Of the connection that brought it.
    client: AsyncClient,
}

impl Letter {
    /// The longest that it may have waited at the broker and here, and the same for here alone.
    pub(super) fn waits(&self) -> impl FnOnce(Timestamp) -> (Duration, Duration) + use<> {
        let Self { absence, arrived, .. } = *self;
        move |now| {
            let since = |then: Timestamp| now.unix_millis() - then.unix_millis();
            // Expiries are in whole seconds, and a moment's wait leaves them as they are.
            let here = Duration::from_secs((since(arrived) / 1000).max(0).cast_unsigned());
            let in_all = match absence.map(|(from, _)| since(from)) {
                None => here,
                // The clock has been set back.
                Some(millis) if millis < -SKEW_MILLIS => {
                    Duration::from_secs(SESSION_SECONDS.into())
                }
                Some(millis) => Duration::from_millis(millis.max(0).cast_unsigned()),
            };
            (in_all, here)
        }
    }
}

/// Lasts for one term.
pub(super) struct Inbox {
    /// Tells our session from any other.
    client: String,
    letters: mpsc::Sender<Letter>,
    /// Those that are not yet settled, and all that this connection has brought.
    pending: Cell<usize>,
    arrived: Cell<usize>,
    /// Every command that was published before this has been settled. Without such a time, what the
    /// broker may have kept is dropped.
    heard: Cell<Option<Timestamp>>,
    /// Until the broker has delivered all that it had kept.
    absence: Cell<Option<(Timestamp, Timestamp)>>,
    /// When this thread ran, two ticks ago. If the process is paused, commands wait in its socket.
    ran: Cell<Timestamp>,
}

impl Inbox {
    pub(super) fn load(
        gateway: &mut Gateway,
        settings: &MqttConfig,
    ) -> Result<(Self, mpsc::Receiver<Letter>)> {
        let url = settings.url.as_ref().map(ToString::to_string).unwrap_or_default();
        let client = format!("{} at {url}", client_id(settings));
        let heard = gateway.store().heard_by(&client)?.into();
        let (letters, receiver) = mpsc::channel(MAX_WAITING);
        let (pending, arrived, absence) = Default::default();
        Ok((
            Self {
                client,
                letters,
                pending,
                arrived,
                heard,
                absence,
                ran: Timestamp::now().into(),
            },
            receiver,
        ))
    }

    pub(super) fn may_resume(&self) -> bool {
        self.heard.get().is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.get() == 0
    }

    pub(super) async fn emptied(&self) {
        while !self.is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn open(&self, is_resumed: bool) {
        self.absence
            .set(self.heard.get().filter(|_| is_resumed).map(|from| (from, Timestamp::now())));
        self.arrived.set(0);
        self.note_packet();
    }

    /// A packet has come, and so has every command that was published before it was sent.
    pub(super) fn note_packet(&self) {
        if self.absence.get().is_none() && self.is_empty() {
            self.heard.set(Some(Timestamp::from_unix_millis(
                Timestamp::now().unix_millis() - DELAY_MILLIS,
            )));
        }
    }

    /// Returns false if there is no room.
    pub(super) fn put(&self, message: Publish, client: &AsyncClient) -> bool {
        self.arrived.set(self.arrived.get() + usize::from(message.qos != QoS::AtMostOnce));
        self.pending.set(self.pending.get() + 1);
        let letter = Letter {
            message,
            absence: self.absence.get(),
            arrived: self.ran.get(),
            client: client.clone(),
        };
        self.letters.try_send(letter).map_err(|full| self.settle(full.into_inner())).is_ok()
    }

    /// Lets the broker forget it. If the connection is gone, it comes again as a duplicate.
    pub(super) fn settle(&self, letter: Letter) {
        let _ = letter.client.try_ack(&letter.message);
        self.pending.set(self.pending.get() - 1);
    }

    /// Returns once the broker has nothing more that it had kept.
    pub(super) async fn catch_up(&self, broker: &Broker) -> Result<(), Fault> {
        while self.absence.get().is_some() {
            let settled = self.arrived.get().saturating_sub(self.pending.get());
            sleep(QUIET).await;
            broker.round_trip().await?;
            // Under a steady flood it would never be quiet.
            if self.arrived.get() - settled < SMALLEST_WINDOW || self.arrived.get() > MAX_WAITING {
                self.absence.set(None);
            }
        }
        Ok(())
    }

    pub(super) async fn keep_time(&self) {
        loop {
            let tick = Timestamp::now();
            sleep(QUIET).await;
            self.ran.set(tick);
        }
    }

    pub(super) async fn save(&self, store: &SharedStore) -> Result<()> {
        let (client, Some(heard)) = (self.client.clone(), self.heard.get()) else { return Ok(()) };
        store.call(move |gateway| gateway.store().note_heard(&client, heard)).await
    }

    pub(super) async fn keep_saving(&self, store: &SharedStore) {
        let (mut retries, mut saved) = (Retries::default(), self.heard.get());
        loop {
            // Until the first is saved, a restart would drop the session.
            sleep(if saved.is_none() { QUIET / 10 } else { SAVE_PERIOD }).await;
            let heard = self.heard.get();
            if heard == saved {
                continue;
            }
            match self.save(store).await {
                Ok(()) => saved = heard,
                Err(cause) => {
                    retries.report(format_args!("MQTT: cannot note the session: {cause}"));
                    retries.back_off().await;
                }
            }
        }
    }
}
