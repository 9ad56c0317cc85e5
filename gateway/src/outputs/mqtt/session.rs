//! Connecting again and again, and the jobs that share each connection.

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

use rumqttc::{AsyncClient, Event, EventLoop, Packet, Publish};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use super::broker::{Broker, Fault, Message, OFFLINE, ONLINE, keep_doing};
use super::cursor::Cursor;
use super::home_assistant::Announcer;
use super::{MqttConfig, Retries, SharedStore, commands, connection};
use crate::Gateway;
use crate::outputs::delivery::{Stop, lead, unless_stopped};
use crate::store::{Log, Role};

/// A connection that lasted this long ends the back-off.
const STABLE: Duration = Duration::from_secs(10);
/// How long a stopping gateway waits for the broker to accept its `offline` status.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// One term as the leader, which is the gateway that publishes. On SQLite it lasts until the output
/// stops.
struct Output<'a> {
    settings: &'a MqttConfig,
    store: &'a SharedStore,
    readings: Cursor,
    events: Option<Cursor>,
    stop: &'a Stop,
    commands: mpsc::Sender<Publish>,
    /// Home Assistant has started, and has not yet been told everything.
    birth: Cell<bool>,
    /// The last will of an earlier leader has replaced our `online` with `offline`.
    status_overwritten: Notify,
}

/// The failures to connect, which are remembered from one term to the next.
#[derive(Default)]
struct Attempts {
    retries: Retries,
    last_cause: String,
}

pub(super) async fn run(settings: &MqttConfig, store: &SharedStore, stop: &Stop) {
    let (mut attempts, mut retries) = (Attempts::default(), Retries::default());
    let has_events = settings.events;
    let load = move |gateway: &mut Gateway| {
        let events = has_events.then(|| Cursor::load(gateway, Log::Events)).transpose()?;
        Ok((Cursor::load(gateway, Log::Readings)?, events))
    };
    let role = (Role::Mqtt, "MQTT");
    while let Some((readings, events)) =
        unless_stopped(stop, lead::take(store, role, &mut retries, load)).await
    {
        let (commands, inbox) = mpsc::channel(commands::MAX_WAITING);
        let (refuse, mut refusals) = mpsc::channel(commands::MAX_WAITING);
        let (birth, status_overwritten) = Default::default();
        let output =
            Output { settings, store, readings, events, stop, commands, birth, status_overwritten };
        tokio::select! {
            () = output.keep_connecting(&mut attempts, &mut refusals) => (),
            () = commands::take(inbox, refuse, store, &settings.prefix) => (),
            () = output.readings.keep_saving(store) => (),
            () = or_never(output.events.as_ref().map(|it| it.keep_saving(store))) => (),
            cause = lead::keep(store), if store.is_shared => {
                tracing::warn!("MQTT: no longer publishing, since {cause}");
            }
        }
        for cursor in [&output.readings].into_iter().chain(&output.events) {
            if let Err(cause) = cursor.save(store).await {
                tracing::warn!("MQTT: some {} may be published again, since {cause}", cursor.log);
            }
        }
        lead::resign(store).await;
        unless_stopped(stop, async { tokio::join!(lead::give_way(), attempts.retries.back_off()) })
            .await;
    }
}

async fn or_never<T>(work: Option<impl Future<Output = T>>) -> T {
    match work {
        Some(work) => work.await,
        None => pending().await,
    }
}

impl Output<'_> {
    /// Returns when the output is stopped, or when another gateway should try to connect.
    async fn keep_connecting(
        &self,
        attempts: &mut Attempts,
        refusals: &mut mpsc::Receiver<Message>,
    ) {
        let Some(url) = &self.settings.url else { return };
        let Attempts { retries, last_cause } = attempts;
        while let Some(connection) = unless_stopped(self.stop, self.connect()).await {
            match connection {
                Ok((broker, events)) => {
                    tracing::info!("MQTT: connected to {url}");
                    let start = Instant::now();
                    let Some(cause) = self.serve(&broker, events, refusals).await else {
                        return;
                    };
                    tracing::warn!("MQTT: lost {url}: {cause}");
                    last_cause.clear();
                    if start.elapsed() >= STABLE {
                        retries.failures = 0;
                    }
                }
                Err(cause) => {
                    if cause != *last_cause {
                        retries.log_throttle = Default::default();
                    }
                    retries.report(format_args!(
                        "MQTT: cannot connect to {url}: {cause}. Readings wait in the store"
                    ));
                    *last_cause = cause;
                    // Commands that have arrived are queued first.
                    if self.store.is_shared && self.commands.capacity() == commands::MAX_WAITING {
                        return;
                    }
                }
            }
            unless_stopped(self.stop, retries.back_off()).await;
            // Connecting would throw a new leader off the broker, since it has the same client id.
            if self.store.is_shared && lead::check(self.store).await.is_err() {
                return;
            }
        }
    }

    /// Each connection has a new client, so that nothing but the store decides what is sent again.
    async fn connect(&self) -> Result<(Broker, EventLoop), String> {
        let options = connection::options(self.settings).map_err(|cause| cause.to_string())?;
        let built = AsyncClient::builder(options).unbounded().try_build();
        let (client, mut events) = built.map_err(|cause| cause.to_string())?;
        loop {
            let event = events.poll().await.map_err(|error| connection::explain(&error))?;
            if let Event::Incoming(Packet::ConnAck(accepted)) = event {
                let limit = accepted.properties.and_then(|it| it.max_packet_size);
                let max_packet = limit.map_or(usize::MAX, |limit| limit as usize);
                return Ok((Broker { client, max_packet }, events));
            }
        }
    }

    /// Returns why the connection ended, or nothing if the output was stopped.
    async fn serve(
        &self,
        broker: &Broker,
        events: EventLoop,
        refusals: &mut mpsc::Receiver<Message>,
    ) -> Option<String> {
        let mut receiving = std::pin::pin!(self.receive(events));
        let lost = tokio::select! {
            // The receiving side goes first: it knows why the connection ended, and the jobs do
            // not.
            biased;
            cause = &mut receiving => Some(cause),
            cause = unless_stopped(self.stop, self.work(broker, refusals)) => cause,
        };
        if lost.is_none() {
            let disconnect = async {
                let _ = broker.deliver(&[self.status(OFFLINE)]).await;
                let _ = broker.client.disconnect().await;
            };
            let _ =
                timeout(DISCONNECT_TIMEOUT, async { tokio::join!(receiving, disconnect) }).await;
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
        let mut retries = Retries::default();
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
                    self.status_overwritten.notify_one();
                }
            } else if self.commands.try_send(message).is_err() {
                retries
                    .report("MQTT: dropping commands, which come faster than they can be stored");
            }
        }
    }

    async fn work(&self, broker: &Broker, refusals: &mut mpsc::Receiver<Message>) -> String {
        let Self { settings, store, readings, events, .. } = self;
        // In this order, so that whoever sees `online` can send a command.
        let greeting = [
            broker.subscribe(&settings.prefix.commands_filter()).await,
            match settings.home_assistant {
                true => broker.subscribe(&settings.discovery_prefix.status()).await,
                false => Ok(()),
            },
            match self.store.is_shared {
                true => broker.subscribe(&settings.prefix.status()).await,
                false => Ok(()),
            },
            broker.deliver(&[self.status(ONLINE)]).await,
        ];
        for fault in greeting.into_iter().filter_map(Result::err) {
            match fault {
                Fault::Lost(cause) => return cause,
                refusal => tracing::warn!("MQTT: {refusal}"),
            }
        }

        let progress = async || commands::publish_progress(broker, store, &settings.prefix).await;
        let refuse = async || {
            let mut messages = Vec::new();
            refusals.recv_many(&mut messages, 256).await;
            broker.deliver(&messages).await.map(|()| Duration::ZERO)
        };
        let mut announcer = Announcer::new(broker, store, settings);
        let announce = async || announcer.update(self.birth.take()).await;
        let restore_status = async || {
            self.status_overwritten.notified().await;
            broker.deliver(&[self.status(ONLINE)]).await.map(|()| Duration::ZERO)
        };
        tokio::select! {
            cause = keep_doing("publish the status", restore_status) => cause,
            cause = readings.follow(broker, store, settings) => cause,
            cause = or_never(events.as_ref().map(|it| it.follow(broker, store, settings))) => cause,
            cause = keep_doing("publish results", progress) => cause,
            cause = keep_doing("answer a bad command", refuse) => cause,
            cause = keep_doing("update Home Assistant", announce) => cause,
        }
    }
}
