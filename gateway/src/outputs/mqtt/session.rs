//! Connecting again and again, and the jobs that share each connection.

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

use rumqttc::{AsyncClient, Event, EventLoop, Packet, Publish};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

use super::home_assistant::Announcer;
use super::link::{Fault, Link, Message, OFFLINE, ONLINE, keep_doing};
use super::readings::Cursor;
use super::{MqttConfig, SharedStore, Trouble, commands, connection, lead};

/// A connection that lasted this long ends the back-off.
const STABLE: Duration = Duration::from_secs(10);
/// How long a stopping gateway waits for the broker to take its farewell.
const FAREWELL: Duration = Duration::from_secs(2);

/// One spell of leading. On SQLite it lasts until the output stops.
struct Output<'a> {
    settings: &'a MqttConfig,
    store: &'a SharedStore,
    /// Other gateways may share the store.
    has_rivals: bool,
    cursor: Cursor,
    stop: &'a watch::Receiver<bool>,
    commands: mpsc::Sender<Publish>,
    /// Home Assistant has started, and has not yet been told everything.
    birth: Cell<bool>,
    /// The will of an earlier leader has replaced our status.
    contradicted: Notify,
}

/// What the attempts to connect have come to, over all spells.
#[derive(Default)]
struct Attempts {
    trouble: Trouble,
    last_cause: String,
}

/// The outcome of `work`, unless the output is stopped first.
async fn unless_stopped<T>(
    stop: &watch::Receiver<bool>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let mut stop = stop.clone();
    tokio::select! {
        biased;
        _ = stop.wait_for(|&stop| stop) => None,
        outcome = work => Some(outcome),
    }
}

pub(super) async fn run(
    settings: &MqttConfig,
    store: &SharedStore,
    has_rivals: bool,
    stop: &watch::Receiver<bool>,
) {
    let (mut attempts, mut trouble) = (Attempts::default(), Trouble::default());
    while let Some(cursor) = unless_stopped(stop, lead::take(store, &mut trouble)).await {
        let (commands, inbox) = mpsc::channel(commands::MAX_WAITING);
        let (refuse, mut refusals) = mpsc::channel(commands::MAX_WAITING);
        let (birth, contradicted) = Default::default();
        let output =
            Output { settings, store, has_rivals, cursor, stop, commands, birth, contradicted };
        tokio::select! {
            () = output.keep_connecting(&mut attempts, &mut refusals) => (),
            () = commands::take(inbox, refuse, store, &settings.prefix) => (),
            () = output.cursor.keep_saving(store) => (),
            cause = lead::keep(store), if has_rivals => {
                tracing::warn!("MQTT: no longer publishing, since {cause}");
            }
        }
        if let Err(cause) = output.cursor.save(store).await {
            tracing::warn!("MQTT: some readings may be published again, since {cause}");
        }
        lead::resign(store).await;
        unless_stopped(stop, async { tokio::join!(lead::give_way(), attempts.trouble.back_off()) })
            .await;
    }
}

impl Output<'_> {
    /// Returns when the output is stopped, or when a rival should have a try.
    async fn keep_connecting(
        &self,
        attempts: &mut Attempts,
        refusals: &mut mpsc::Receiver<Message>,
    ) {
        let Some(url) = &self.settings.url else { return };
        let Attempts { trouble, last_cause } = attempts;
        while let Some(connection) = unless_stopped(self.stop, self.connect()).await {
            match connection {
                Ok((link, events)) => {
                    tracing::info!("MQTT: connected to {url}");
                    let start = Instant::now();
                    let Some(cause) = self.converse(&link, events, refusals).await else { return };
                    tracing::warn!("MQTT: lost {url}: {cause}");
                    last_cause.clear();
                    if start.elapsed() >= STABLE {
                        trouble.failures = 0;
                    }
                }
                Err(cause) => {
                    if cause != *last_cause {
                        trouble.complaints = Default::default();
                    }
                    trouble.report(format_args!(
                        "MQTT: cannot connect to {url}: {cause}. Readings wait in the store"
                    ));
                    *last_cause = cause;
                    // Commands that have arrived are queued first.
                    if self.has_rivals && self.commands.capacity() == commands::MAX_WAITING {
                        return;
                    }
                }
            }
            unless_stopped(self.stop, trouble.back_off()).await;
            // Connecting would throw a new leader off the broker, since it has the same client id.
            if self.has_rivals && lead::check(self.store).await.is_err() {
                return;
            }
        }
    }

    /// Each connection has a new client, so that nothing but the store decides what is sent again.
    async fn connect(&self) -> Result<(Link, EventLoop), String> {
        let options = connection::options(self.settings).map_err(|cause| cause.to_string())?;
        let built = AsyncClient::builder(options).unbounded().try_build();
        let (client, mut events) = built.map_err(|cause| cause.to_string())?;
        loop {
            let event = events.poll().await.map_err(|error| connection::explain(&error))?;
            if let Event::Incoming(Packet::ConnAck(accepted)) = event {
                let limit = accepted.properties.and_then(|it| it.max_packet_size);
                let max_packet = limit.map_or(usize::MAX, |limit| limit as usize);
                return Ok((Link { client, max_packet }, events));
            }
        }
    }

    /// Returns why the connection ended, or nothing if the output was stopped.
    async fn converse(
        &self,
        link: &Link,
        events: EventLoop,
        refusals: &mut mpsc::Receiver<Message>,
    ) -> Option<String> {
        let mut receiving = std::pin::pin!(self.receive(events));
        let lost = tokio::select! {
            // It knows the cause, of which the jobs see only the effect.
            biased;
            cause = &mut receiving => Some(cause),
            cause = unless_stopped(self.stop, self.work(link, refusals)) => cause,
        };
        if lost.is_none() {
            let farewell = async {
                let _ = link.deliver(&[self.status(OFFLINE)]).await;
                let _ = link.client.disconnect().await;
            };
            let _ = timeout(FAREWELL, async { tokio::join!(receiving, farewell) }).await;
        }
        lost
    }

    fn status(&self, status: &str) -> Message {
        Message::retained(self.settings.prefix.status(), status)
    }

    /// Drives the connection, and so must never wait for anything else.
    async fn receive(&self, mut events: EventLoop) -> String {
        let birth_topic = self.settings.discovery_prefix.status();
        let status_topic = self.settings.prefix.status();
        let mut trouble = Trouble::default();
        loop {
            let message = match events.poll().await {
                Ok(Event::Incoming(Packet::Publish(message))) => message,
                Ok(_) => continue,
                Err(error) => return connection::explain(&error),
            };
            if message.topic == birth_topic {
                self.birth.set(self.birth.get() || message.payload == ONLINE);
            } else if message.topic == status_topic {
                if message.payload == OFFLINE {
                    self.contradicted.notify_one();
                }
            } else if self.commands.try_send(message).is_err() {
                trouble
                    .report("MQTT: dropping commands, which come faster than they can be stored");
            }
        }
    }

    async fn work(&self, link: &Link, refusals: &mut mpsc::Receiver<Message>) -> String {
        let Self { settings, store, cursor, .. } = self;
        // In this order, so that whoever sees `online` can send a command.
        let greeting = [
            link.subscribe(&settings.prefix.commands_filter()).await,
            match settings.home_assistant {
                true => link.subscribe(&settings.discovery_prefix.status()).await,
                false => Ok(()),
            },
            match self.has_rivals {
                true => link.subscribe(&settings.prefix.status()).await,
                false => Ok(()),
            },
            link.deliver(&[self.status(ONLINE)]).await,
        ];
        for fault in greeting.into_iter().filter_map(Result::err) {
            match fault {
                Fault::Lost(cause) => return cause,
                refusal => tracing::warn!("MQTT: {refusal}"),
            }
        }

        let progress = async || commands::publish_progress(link, store, &settings.prefix).await;
        let refuse = async || {
            let mut messages = Vec::new();
            refusals.recv_many(&mut messages, 256).await;
            link.deliver(&messages).await.map(|()| Duration::ZERO)
        };
        let mut announcer = Announcer::new(link, store, settings);
        let announce = async || match settings.home_assistant {
            true => announcer.update(self.birth.take()).await,
            false => pending().await,
        };
        let insist = async || {
            self.contradicted.notified().await;
            link.deliver(&[self.status(ONLINE)]).await.map(|()| Duration::ZERO)
        };
        tokio::select! {
            cause = keep_doing("publish the status", insist) => cause,
            cause = cursor.follow(link, store, settings) => cause,
            cause = keep_doing("publish results", progress) => cause,
            cause = keep_doing("answer a bad command", refuse) => cause,
            cause = keep_doing("update Home Assistant", announce) => cause,
        }
    }
}
