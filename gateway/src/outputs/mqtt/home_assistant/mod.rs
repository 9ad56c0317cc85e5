//! Keeping Home Assistant's picture of the fleet up to date, through retained messages.
//!
//! Home Assistant stamps a value with the time of its arrival, so it is sent only each sensor's
//! newest.

mod arrears;
mod discovery;
mod units;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use self::arrears::Arrears;
use self::discovery::Picture;
use super::broker::{Broker, Fault, Message, ONLINE};
use super::{MqttConfig, Retries, SharedStore};
use crate::DeviceInfo;

const PERIOD: Duration = Duration::from_millis(500);
/// A large fleet is surveyed less often, so that surveys take one part in this many of the time.
const SURVEY_SHARE: u32 = 25;
const DEVICES_AT_ONCE: usize = 64;
const RETRACTED_AT_ONCE: usize = 256;
/// How long Home Assistant may take to subscribe to the topics of a device that is announced.
const SUBSCRIBING_TIME: Duration = Duration::from_secs(3);

/// Lasts for one connection.
pub(super) struct Announcer<'a> {
    broker: &'a Broker,
    store: &'a SharedStore,
    settings: &'a MqttConfig,
    /// What has been published, by device.
    shown: HashMap<String, Shown>,
    retries: Retries,
}

struct Shown {
    picture: Picture,
    /// The part of the picture that the broker lacks.
    arrears: Arrears,
    has_new_readings: bool,
    /// When to repeat its states, for a broker that retains none.
    repeat_at: Option<Instant>,
}

impl Shown {
    fn needs_update(&self, device: &DeviceInfo, now: Instant) -> bool {
        self.has_new_readings
            || self.arrears.is_due(now)
            || self.must_repeat(now)
            || !self.picture.describes(device)
    }

    fn must_repeat(&self, now: Instant) -> bool {
        self.repeat_at.is_some_and(|at| at <= now)
    }
}

impl<'a> Announcer<'a> {
    pub(super) fn new(
        broker: &'a Broker,
        store: &'a SharedStore,
        settings: &'a MqttConfig,
    ) -> Self {
        Self { broker, store, settings, shown: HashMap::new(), retries: Retries::default() }
    }

    /// Publishes what has changed or, after Home Assistant's `birth`, everything. Returns how long
    /// to rest.
    pub(super) async fn update(&mut self, birth: bool) -> Result<Duration, Fault> {
        if birth {
            self.shown.clear();
        }
        // Also if Home Assistant is no longer served. It comes between two updates, so that no old
        // picture can follow it.
        self.retract().await?;
        if !self.settings.home_assistant {
            return Ok(PERIOD);
        }
        self.catch_up().await?;
        let survey = self.store.call(|gateway| {
            let start = Instant::now();
            Ok((gateway.devices()?, start.elapsed()))
        });
        let (mut devices, spent) = survey.await?;
        let now = Instant::now();
        devices.retain(|device| {
            self.shown.get(&device.name).is_none_or(|shown| shown.needs_update(device, now))
        });

        for some in devices.chunks(DEVICES_AT_ONCE) {
            self.show(some).await?;
        }
        Ok(PERIOD.max(SURVEY_SHARE * spent))
    }

    /// Has the broker forget the devices that were renamed or erased.
    async fn retract(&mut self) -> Result<(), Fault> {
        let MqttConfig { prefix, discovery_prefix, .. } = self.settings;
        loop {
            let names = self.store.call(|it| it.store().retractions(RETRACTED_AT_ONCE)).await?;
            if names.is_empty() {
                return Ok(());
            }
            let mut topics = Vec::new();
            for sensors in names.chunk_by(|a, b| a.0 == b.0) {
                let device = &sensors[0].0;
                // Another device may have the name by now, and is then shown afresh.
                self.shown.remove(device);
                topics.extend([
                    discovery_prefix.discovery(prefix, device),
                    prefix.availability(device),
                ]);
                topics.extend(sensors.iter().map(|(_, sensor)| prefix.state(device, sensor)));
            }
            let messages = Vec::from_iter(topics.into_iter().map(|it| Message::retained(it, "")));
            match self.broker.deliver(&messages).await {
                Err(Fault::Refused(refusal)) => {
                    let complaint = "MQTT: cannot clear a retained topic, and will keep trying";
                    self.retries.report(format_args!("{complaint}: {refusal}"));
                    return Ok(());
                }
                outcome => outcome?,
            }
            self.store.call(move |gateway| gateway.store().mark_retracted(&names)).await?;
        }
    }

    /// Works through the backlog before anything is shown, but not through what arrives meanwhile.
    async fn catch_up(&mut self) -> Result<(), Fault> {
        let mut goal = None;
        loop {
            let start = Instant::now();
            let step = self.store.call(|gateway| gateway.store().update_newest()).await?;
            for device in &step.devices {
                if let Some(shown) = self.shown.get_mut(device) {
                    shown.has_new_readings = true;
                }
            }
            if step.position >= *goal.get_or_insert(step.last) {
                return Ok(());
            }
            // The nodes get the store for at least half of the time.
            tokio::time::sleep(start.elapsed()).await;
        }
    }

    async fn show(&mut self, devices: &[DeviceInfo]) -> Result<(), Fault> {
        let devices = devices.to_vec();
        let pictures = self.store.call(move |gateway| {
            let picture = |device: DeviceInfo| {
                Ok(Picture::new(&device, gateway.store().newest(&device.name)?))
            };
            devices.into_iter().map(picture).collect::<crate::Result<Vec<_>>>()
        });
        let (mut messages, mut updates) = (Vec::new(), Vec::new());
        for picture in pictures.await? {
            let before = self.shown.get(picture.device());
            let mut changes = picture.changes(before.map(|shown| &shown.picture), self.settings);
            let MqttConfig { prefix, discovery_prefix, .. } = self.settings;
            let discovery = discovery_prefix.discovery(prefix, picture.device());
            let mut repeat_at = before.and_then(|shown| shown.repeat_at);
            if !self.broker.abilities.retains && changes.iter().any(|it| it.topic == discovery) {
                repeat_at = Some(Instant::now() + SUBSCRIBING_TIME);
            } else if before.is_some_and(|shown| shown.must_repeat(Instant::now())) {
                (repeat_at, changes) = (None, picture.changes(None, self.settings));
                changes.retain(|message| message.topic != discovery);
                changes.push(Message::retained(prefix.status(), ONLINE));
            }
            let mut arrears = before.map(|shown| shown.arrears.clone()).unwrap_or_default();
            let start = messages.len();
            messages.extend(arrears.take_with(changes, Instant::now()));
            updates.push((picture, arrears, repeat_at, start..messages.len()));
        }
        let mut accepted = vec![false; messages.len()];
        match self.broker.deliver_counting(&messages, |index| accepted[index] = true).await {
            // The others must not wait for a device that the broker refuses.
            Err(Fault::Refused(refusal)) => self.retries.report(format_args!(
                "MQTT: cannot update Home Assistant, and will keep trying: {refusal}"
            )),
            outcome => outcome?,
        }

        for (mut picture, mut arrears, repeat_at, span) in updates {
            let device = picture.device().to_owned();
            arrears.settle(&messages[span.clone()], &accepted[span], Instant::now());
            // These rows are deleted last, so that a restart repeats a removal that the broker
            // missed.
            if arrears.is_empty() && picture.take_removal() {
                let device = device.clone();
                self.store.call(move |gateway| gateway.store().forget_newest(&device)).await?;
            }
            self.shown
                .insert(device, Shown { picture, arrears, has_new_readings: false, repeat_at });
        }
        Ok(())
    }
}
