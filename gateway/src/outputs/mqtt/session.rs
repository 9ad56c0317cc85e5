//! Connecting again and again, and the jobs that share each connection.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rumqttc::{ConnectionError, Event, EventLoop, Packet, QoS};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use super::broker::{Broker, Fault, Message, OFFLINE, ONLINE, keep_doing};
use super::connection::{self, Abilities, Connection};
use super::cursor::Cursor;
use super::home_assistant::Announcer;
use super::inbox::{Inbox, MAX_WAITING};
use super::refused::Refused;
use super::suspects::{HangUp, Suspects};
use super::topics::is_same_topic;
use super::{MqttConfig, Retries, SharedStore, commands, errors};
use crate::Gateway;
use crate::outputs::delivery::{Stop, lead, unless_stopped};
use crate::store::{Log, Role};

/// A connection that lasted this long ends the back-off.
const STABLE: Duration = Duration::from_secs(10);
/// After this, the gateway goes online although old commands are still coming.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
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
    inbox: Inbox,
    refused: Refused,
    is_stopping: Cell<bool>,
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
    suspects: Rc<RefCell<Suspects>>,
    /// Those whose costs the log has told of.
    abilities: Option<Abilities>,
}

/// Why a connection ended.
struct Loss {
    cause: String,
    hang_up: Option<HangUp>,
}

impl From<ConnectionError> for Loss {
    fn from(error: ConnectionError) -> Self {
        Self { cause: errors::explain(&error), hang_up: errors::hang_up(&error) }
    }
}

pub(super) async fn run(settings: &MqttConfig, store: &SharedStore, stop: &Stop) {
    let (mut attempts, mut retries) = (Attempts::default(), Retries::default());
    let ours = settings.clone();
    let load = move |gateway: &mut Gateway| {
        let events = ours.events.then(|| Cursor::load(gateway, Log::Events)).transpose()?;
        Ok((Cursor::load(gateway, Log::Readings)?, events, Inbox::load(gateway, &ours)?))
    };
    let role = (Role::Mqtt, "MQTT");
    while let Some((readings, events, (inbox, letters))) =
        unless_stopped(stop, lead::take(store, role, &mut retries, load.clone())).await
    {
        let (reject, mut rejections) = mpsc::channel(MAX_WAITING);
        let (refused, is_stopping, birth, status_overwritten) = Default::default();
        let output = Output {
            settings,
            store,
            readings,
            events,
            stop,
            inbox,
            refused,
            is_stopping,
            birth,
            status_overwritten,
        };
        let resigned = |cause| tracing::warn!("MQTT: no longer publishing, since {cause}");
        tokio::select! {
            () = output.keep_connecting(&mut attempts, &mut rejections) => (),
            Some(cause) = commands::take((&output.inbox, letters), reject, store, &settings.prefix) => resigned(cause),
            () = output.inbox.keep_saving(store) => (),
            () = output.inbox.keep_time() => (),
            () = output.readings.keep_saving(store) => (),
            () = or_never(output.events.as_ref().map(|it| it.keep_saving(store))) => (),
            cause = lead::keep(store), if store.is_shared => resigned(cause),
        }
        // If this fails, commands only seem older than they are.
        let _ = output.inbox.save(store).await;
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
        rejections: &mut mpsc::Receiver<Message>,
    ) {
        let Some(url) = &self.settings.url else { return };
        let Attempts { retries, last_cause, suspects, abilities: known } = attempts;
        while let Some(connection) = unless_stopped(self.stop, self.connect()).await {
            match connection {
                Ok(Connection { client, events, abilities, is_resumed }) => {
                    tracing::info!("MQTT: connected to {url}");
                    if known.replace(abilities) != Some(abilities) {
                        abilities
                            .costs()
                            .for_each(|cost| tracing::warn!("MQTT: the broker {cost}"));
                    }
                    self.inbox.open(is_resumed);
                    let unused_filter = self.settings.prefix.unused_filter();
                    let broker = Broker::new(client, abilities, suspects.clone(), unused_filter);
                    let start = Instant::now();
                    let Some(Loss { cause, hang_up }) =
                        self.serve(&broker, events, rejections).await
                    else {
                        return;
                    };
                    tracing::warn!("MQTT: lost {url}: {cause}");
                    last_cause.clear();
                    let blame = |cause| {
                        suspects.borrow_mut().note(cause, broker.into_unanswered(), Instant::now())
                    };
                    if hang_up.is_some_and(blame) || start.elapsed() >= STABLE {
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
                    if self.store.is_shared && self.inbox.is_empty() {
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

    async fn connect(&self) -> Result<Connection, String> {
        // A command that comes again must find the first one stored.
        self.inbox.emptied().await;
        connection::connect(self.settings, self.inbox.may_resume()).await
    }

    /// Returns why the connection ended, or nothing if the output was stopped.
    async fn serve(
        &self,
        broker: &Broker,
        events: EventLoop,
        rejections: &mut mpsc::Receiver<Message>,
    ) -> Option<Loss> {
        let mut receiving = std::pin::pin!(self.receive(broker, events));
        let lost = tokio::select! {
            // The receiving side goes first: it knows why the connection ended, and the jobs do
            // not.
            biased;
            cause = &mut receiving => Some(cause),
            cause = unless_stopped(self.stop, self.work(broker, rejections)) => cause.map(|cause| Loss { cause, hang_up: None }),
        };
        if lost.is_none() {
            self.is_stopping.set(true);
            let disconnect = async {
                let _ = timeout(DISCONNECT_TIMEOUT / 2, self.inbox.emptied()).await;
                let _ = broker.deliver(&[self.status(OFFLINE)]).await;
                let _ = broker.client.disconnect().await;
            };
            let _ =
                timeout(DISCONNECT_TIMEOUT, async { tokio::join!(receiving, disconnect) }).await;
        }
        lost
    }

    /// Without a setting, also the topic that goes with the prefix of the discovery messages.
    fn birth_topics(&self) -> Vec<String> {
        let MqttConfig { birth_topic, discovery_prefix, home_assistant, .. } = self.settings;
        let mut topics = match birth_topic {
            _ if !home_assistant => Vec::new(),
            Some(topic) => vec![topic.to_string()],
            None => vec!["homeassistant/status".to_owned(), discovery_prefix.status()],
        };
        topics.dedup();
        topics
    }

    fn status(&self, status: &str) -> Message {
        Message::retained(self.settings.prefix.status(), status)
    }

    /// Drives the connection, and so must never wait for anything else.
    async fn receive(&self, broker: &Broker, mut events: EventLoop) -> Loss {
        let birth_topics = self.birth_topics();
        let status_topic = self.settings.prefix.status();
        let (mut retries, mut has_left_some) = (Retries::default(), false);
        loop {
            let packet = match events.poll().await {
                Ok(Event::Incoming(packet)) => packet,
                Ok(_) => continue,
                Err(error) => return error.into(),
            };
            if !has_left_some {
                self.inbox.note_packet();
            }
            let Packet::Publish(message) = packet else { continue };
            if birth_topics.iter().any(|topic| is_same_topic(&message.topic, topic)) {
                self.birth.set(self.birth.get() || message.payload == self.settings.birth_payload);
            } else if is_same_topic(&message.topic, &status_topic) {
                if message.payload == OFFLINE {
                    self.status_overwritten.notify_one();
                }
            } else if self.is_stopping.get() && message.qos != QoS::AtMostOnce {
                // The broker keeps it for the next run.
                has_left_some = true;
            } else if !self.inbox.put(message, &broker.client) {
                retries
                    .report("MQTT: dropping commands, which come faster than they can be stored");
            }
        }
    }

    async fn subscribe(&self, broker: &Broker) -> Vec<Result<(), Fault>> {
        let [any_levels, one_level] = self.settings.prefix.commands_filters();
        // The session may hold the other filter, and a command must not come once for each.
        let commands = match broker.subscribe(&any_levels, QoS::AtLeastOnce).await {
            Ok(()) => broker.unsubscribe(&one_level).await,
            Err(Fault::Lost(cause)) => return vec![Err(Fault::Lost(cause))],
            Err(_) => broker.subscribe(&one_level, QoS::AtLeastOnce).await,
        };
        let (mut outcomes, mut topics) = (vec![commands], self.birth_topics());
        topics.extend(self.store.is_shared.then(|| self.settings.prefix.status()));
        for topic in topics {
            outcomes.push(broker.subscribe(&topic, QoS::AtMostOnce).await);
        }
        outcomes
    }

    async fn work(&self, broker: &Broker, rejections: &mut mpsc::Receiver<Message>) -> String {
        let Self { settings, store, readings, events, refused, .. } = self;
        // In this order, so that whoever sees `online` can send a command, and it is not taken for an old one.
        let mut greeting = self.subscribe(broker).await;
        greeting.extend(timeout(CATCH_UP_TIMEOUT, self.inbox.catch_up(broker)).await);
        greeting.push(broker.deliver(&[self.status(ONLINE)]).await);
        for fault in greeting.into_iter().filter_map(Result::err) {
            match fault {
                Fault::Lost(cause) => return cause,
                refusal => tracing::warn!("MQTT: {refusal}"),
            }
        }

        let progress =
            async || commands::publish_progress(broker, store, &settings.prefix, refused).await;
        let reject = async || {
            let mut messages = Vec::new();
            rejections.recv_many(&mut messages, 256).await;
            broker.deliver(&messages).await.map(|()| Duration::ZERO)
        };
        let mut announcer = Announcer::new(broker, store, settings);
        let announce = async || announcer.update(self.birth.take()).await;
        let replay = async || refused.replay(broker, store, settings).await;
        let restore_status = async || {
            self.status_overwritten.notified().await;
            broker.deliver(&[self.status(ONLINE)]).await.map(|()| Duration::ZERO)
        };
        tokio::select! {
            Err(cause) = self.inbox.catch_up(broker) => cause.to_string(),
            cause = keep_doing("publish the status", restore_status) => cause,
            cause = readings.follow(broker, store, settings, refused) => cause,
            cause = or_never(events.as_ref().map(|it| it.follow(broker, store, settings, refused))) => cause,
            cause = keep_doing("publish refused messages", replay) => cause,
            cause = keep_doing("publish results", progress) => cause,
            cause = keep_doing("answer a bad command", reject) => cause,
            cause = keep_doing("update Home Assistant", announce) => cause,
        }
    }
}
