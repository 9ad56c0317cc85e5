//! Connecting again and again, and the jobs that share each connection.

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

use rumqttc::{AsyncClient, Event, EventLoop, Packet, Publish};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::home_assistant::Announcer;
use super::link::{Fault, Link, Message, OFFLINE, ONLINE, keep_doing};
use super::readings::Cursor;
use super::{MqttConfig, SharedStore, Trouble, commands, connection};

/// A connection that lasted this long ends the back-off.
const STABLE: Duration = Duration::from_secs(10);
/// How long a stopping gateway waits for the broker to take its farewell.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Output {
    settings: MqttConfig,
    store: SharedStore,
    cursor: Cursor,
    stop: watch::Receiver<bool>,
    commands: mpsc::Sender<Publish>,
    /// Home Assistant has started, and has not yet been told everything.
    birth: Cell<bool>,
}

impl Output {
    pub(super) async fn run(
        settings: MqttConfig,
        store: SharedStore,
        cursor: Cursor,
        stop: watch::Receiver<bool>,
    ) {
        let (commands, inbox) = mpsc::channel(commands::MAX_WAITING);
        let (refuse, mut refusals) = mpsc::channel(commands::MAX_WAITING);
        let output = Self { settings, store, cursor, stop, commands, birth: Cell::new(false) };
        let Self { settings, store, cursor, .. } = &output;
        tokio::select! {
            () = output.keep_connecting(&mut refusals) => (),
            () = commands::take(inbox, refuse, store, &settings.prefix) => (),
            () = cursor.keep_saving(store) => (),
        }
        if let Err(cause) = cursor.save(store).await {
            tracing::warn!("MQTT: some readings will be published again, since {cause}");
        }
    }

    /// The outcome of `work`, unless the output is stopped first.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stop = self.stop.clone();
        tokio::select! {
            biased;
            _ = stop.wait_for(|&stop| stop) => None,
            outcome = work => Some(outcome),
        }
    }

    async fn keep_connecting(&self, refusals: &mut mpsc::Receiver<Message>) {
        let Some(url) = &self.settings.url else { return };
        let mut trouble = Trouble::default();
        let mut last_cause = String::new();
        while let Some(connection) = self.unless_stopped(self.connect()).await {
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
                    if cause != last_cause {
                        trouble.complaints = Default::default();
                    }
                    trouble.report(format_args!(
                        "MQTT: cannot connect to {url}: {cause}. Readings wait in the store"
                    ));
                    last_cause = cause;
                }
            }
            self.unless_stopped(trouble.back_off()).await;
        }
    }

    /// Each connection has a new client, so that nothing but the store decides what is sent again.
    async fn connect(&self) -> Result<(Link, EventLoop), String> {
        let options = connection::options(&self.settings).map_err(|cause| cause.to_string())?;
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
            cause = self.unless_stopped(self.work(link, refusals)) => cause,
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
        let mut trouble = Trouble::default();
        loop {
            let message = match events.poll().await {
                Ok(Event::Incoming(Packet::Publish(message))) => message,
                Ok(_) => continue,
                Err(error) => return connection::explain(&error),
            };
            if message.topic == birth_topic {
                self.birth.set(self.birth.get() || message.payload == ONLINE);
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
        tokio::select! {
            cause = cursor.follow(link, store, settings) => cause,
            cause = keep_doing("publish results", progress) => cause,
            cause = keep_doing("answer a bad command", refuse) => cause,
            cause = keep_doing("update Home Assistant", announce) => cause,
        }
    }
}
