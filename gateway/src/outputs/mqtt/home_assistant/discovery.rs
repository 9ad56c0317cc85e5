//! One device as Home Assistant sees it, and the messages that take it from one picture to the
//! next.

use serde_json::{Map, json};

use super::units::describe;
use crate::outputs::mqtt::MqttConfig;
use crate::outputs::mqtt::broker::{Message, OFFLINE, ONLINE};
use crate::outputs::mqtt::topics::identifier;
use crate::store::Newest;
use crate::{DeviceInfo, Value};

/// Home Assistant refuses a state of more characters.
const MAX_STATE: usize = 255;
/// The payload that makes a state unknown.
const UNKNOWN: &str = "None";

pub(super) struct Picture {
    facts: Facts,
    sensors: Vec<Newest>,
}

#[derive(PartialEq)]
struct Facts {
    name: String,
    class: String,
    firmware: Option<String>,
    is_away: bool,
    revoked: bool,
}

impl From<&DeviceInfo> for Facts {
    fn from(device: &DeviceInfo) -> Self {
        let DeviceInfo { name, class, firmware, overdue, suspended, revoked, .. } = device.clone();
        Self { name, class, firmware, is_away: overdue || suspended, revoked }
    }
}

impl Picture {
    pub(super) fn new(device: &DeviceInfo, sensors: Vec<Newest>) -> Self {
        Self { facts: device.into(), sensors }
    }

    pub(super) fn device(&self) -> &str {
        &self.facts.name
    }

    pub(super) fn describes(&self, device: &DeviceInfo) -> bool {
        self.facts == device.into()
    }

    /// Whether this picture removed its device, which from now on has no sensors.
    pub(super) fn take_removal(&mut self) -> bool {
        self.facts.revoked && !std::mem::take(&mut self.sensors).is_empty()
    }

    /// What to publish, given what was published `before`.
    pub(super) fn changes(&self, before: Option<&Self>, settings: &MqttConfig) -> Vec<Message> {
        // Without a component there is no device to announce, and none to remove.
        if self.sensors.is_empty() {
            return Vec::new();
        }
        let (device, prefix) = (self.device(), &settings.prefix);
        let discovery = settings.discovery_prefix.discovery(prefix, device);
        let before = before.filter(|before| !before.sensors.is_empty());
        if self.facts.revoked {
            if before.is_some_and(|before| before.facts.revoked) {
                return Vec::new();
            }
            let states = self.sensors.iter().map(|sensor| prefix.state(device, &sensor.name));
            let topics = [discovery, prefix.availability(device)].into_iter().chain(states);
            return topics.map(|topic| Message::retained(topic, "")).collect();
        }

        let before = before.filter(|before| !before.facts.revoked);
        let earlier = |name: &str| {
            let sensors = &before?.sensors;
            sensors.get(sensors.binary_search_by(|sensor| sensor.name.as_str().cmp(name)).ok()?)
        };
        let mut messages = Vec::new();
        let same_kind =
            |sensor: &Newest| earlier(&sensor.name).is_some_and(|old| kind(old) == kind(sensor));
        let same_label = before.is_some_and(|Self { facts, .. }| {
            (&facts.class, &facts.firmware) == (&self.facts.class, &self.facts.firmware)
        });
        if !same_label || !self.sensors.iter().all(same_kind) {
            let pairs = self.sensors.iter().filter_map(|new| Some((earlier(&new.name)?, new)));
            messages = self.announcement(pairs, &discovery, settings);
        }
        for sensor in &self.sensors {
            if earlier(&sensor.name).is_none_or(|old| old.id != sensor.id) {
                messages.push(Message::retained(
                    prefix.state(device, &sensor.name),
                    state(&sensor.value),
                ));
            }
        }
        // Last, so that a device that comes back never shows its old values.
        if before.is_none_or(|before| before.facts.is_away != self.facts.is_away) {
            let availability = if self.facts.is_away { OFFLINE } else { ONLINE };
            messages.push(Message::retained(prefix.availability(device), availability));
        }
        messages
    }

    /// The configuration, after whatever makes way for sensors that have changed their type.
    fn announcement<'a>(
        &self,
        old_and_new: impl Iterator<Item = (&'a Newest, &'a Newest)>,
        topic: &str,
        settings: &MqttConfig,
    ) -> Vec<Message> {
        let config = self.config(settings);
        let (mut messages, mut removal) = (Vec::new(), None);
        for (old, new) in old_and_new {
            if platform(old) != platform(new) {
                // An entity cannot change its platform. A component with nothing else is removed.
                removal.get_or_insert_with(|| config.clone())["components"]
                    [identifier(&old.name, "")] = json!({ "platform": platform(old) });
            } else if is_number(new) && !is_number(old) {
                // The old text would fail the new demand for a number.
                let topic = settings.prefix.state(self.device(), &old.name);
                messages.push(Message::retained(topic, UNKNOWN));
            }
        }
        let configs = removal.into_iter().chain([config]);
        messages
            .extend(configs.map(|config| Message::retained(topic.to_owned(), config.to_string())));
        messages
    }

    fn config(&self, MqttConfig { prefix, sensors, .. }: &MqttConfig) -> serde_json::Value {
        let Facts { name, class, firmware, .. } = &self.facts;
        let component = |sensor: &Newest| {
            let topic = prefix.state(name, &sensor.name);
            let mut component = json!({
                "platform": platform(sensor),
                "name": sensor.name,
                "unique_id": topic,
                "state_topic": topic,
            });
            let given = sensors.get(&sensor.name);
            // Any of these makes Home Assistant insist on a number.
            if is_number(sensor) {
                let quantity = describe(&sensor.name, &sensor.unit);
                set_if_any(&mut component, "unit_of_measurement", quantity.unit);
                let (device_class, state_class) = quantity.classes(given);
                set_if_any(&mut component, "device_class", device_class);
                if let Some(state_class) = state_class {
                    component["state_class"] = json!(state_class);
                }
            } else if let Value::Boolean(_) = sensor.value {
                let class = given.and_then(|it| it.device_class.as_ref()?.name());
                set_if_any(&mut component, "device_class", class);
            }
            (identifier(&sensor.name, ""), component)
        };
        let mut config = json!({
            "device": { "identifiers": [format!("{prefix}/{name}")], "name": name, "model": format!("Fyber node ({class})") },
            "origin": { "name": "Fyber", "sw_version": env!("CARGO_PKG_VERSION") },
            "availability": [{ "topic": prefix.status() }, { "topic": prefix.availability(name) }],
            "availability_mode": "all",
            "components": self.sensors.iter().map(component).collect::<Map<_, _>>(),
        });
        set_if_any(&mut config["device"], "sw_version", firmware.as_deref());
        config
    }
}

/// Home Assistant refuses a null where it allows a key to be missing.
fn set_if_any(object: &mut serde_json::Value, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        object[key] = text.into();
    }
}

fn platform(sensor: &Newest) -> &'static str {
    if let Value::Boolean(_) = sensor.value { "binary_sensor" } else { "sensor" }
}

/// All that a sensor's component depends on, beside its name.
fn kind(sensor: &Newest) -> (&str, Option<&str>) {
    (platform(sensor), is_number(sensor).then_some(&sensor.unit))
}

fn is_number(sensor: &Newest) -> bool {
    matches!(sensor.value, Value::Integer(_) | Value::Float(_))
}

fn state(value: &Value) -> String {
    match value {
        Value::Integer(_) | Value::Float(_) => json!(value).to_string(),
        Value::Boolean(truth) => if *truth { "ON" } else { "OFF" }.to_owned(),
        Value::Text(text) => text.chars().take(MAX_STATE).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "homeassistant/device/fyber/shed__201/config";

    fn picture(sensors: &[(u64, &str, Value, &str)]) -> Picture {
        let (name, class) = ("shed 1".to_owned(), "high".to_owned());
        let sensor = |(id, name, value, unit): (_, &str, _, &str)| Newest {
            id,
            name: name.into(),
            value,
            unit: unit.into(),
        };
        Picture {
            facts: Facts { name, class, firmware: None, is_away: false, revoked: false },
            sensors: sensors.iter().cloned().map(sensor).collect(),
        }
    }

    fn changes(before: Option<&Picture>, after: &Picture) -> Vec<(String, String)> {
        let messages = after.changes(before, &MqttConfig::default());
        assert!(messages.iter().all(|message| message.retain));
        messages.into_iter().map(|message| (message.topic, message.payload)).collect()
    }

    fn components((topic, payload): &(String, String)) -> serde_json::Value {
        assert_eq!(topic, CONFIG);
        serde_json::from_str::<serde_json::Value>(payload).unwrap()["components"].take()
    }

    #[test]
    fn only_numbers_have_units_and_classes() {
        let text = Value::Text("x".repeat(256));
        let sensors = [
            (1, "a", Value::Float(21.5), "Cel"),
            (2, "b", text, "Cel"),
            (3, "c/d", Value::Boolean(true), "V"),
        ];
        let messages = changes(None, &picture(&sensors));
        let [a, b, c] = ["a", "b", "c%2Fd"].map(|name| format!("fyber/state/shed 1/{name}"));
        assert_eq!(
            components(&messages[0]),
            json!({
                "a": {
                    "platform": "sensor", "name": "a", "unique_id": a, "state_topic": a,
                    "unit_of_measurement": "°C", "device_class": "temperature",
                    "state_class": "measurement",
                },
                "b": { "platform": "sensor", "name": "b", "unique_id": b, "state_topic": b },
                "c__2Fd": { "platform": "binary_sensor", "name": "c/d", "unique_id": c, "state_topic": c },
            })
        );
        let availability = ("fyber/availability/shed 1".into(), "online".into());
        assert_eq!(
            messages[1..],
            [(a, "21.5".into()), (b, "x".repeat(255)), (c, "ON".into()), availability]
        );
    }

    #[test]
    fn a_device_is_removed_once_and_comes_back_whole() {
        let [present, mut revoked] = [(); 2].map(|()| picture(&[(1, "a", Value::Integer(1), "")]));
        revoked.facts.revoked = true;
        assert_eq!(changes(Some(&present), &revoked).len(), 3);
        assert_eq!(changes(Some(&revoked), &revoked), []);
        assert_eq!(changes(Some(&revoked), &present), changes(None, &present));
    }

    #[test]
    fn only_what_changed_is_published() {
        let with_b =
            |id, value, unit| picture(&[(1, "a", Value::Integer(1), ""), (id, "b", value, unit)]);
        let before = with_b(2, Value::Integer(2), "V");
        assert_eq!(changes(Some(&before), &before), []);
        let state = ("fyber/state/shed 1/b".to_owned(), "2.5".to_owned());
        assert_eq!(changes(Some(&before), &with_b(3, Value::Float(2.5), "V")), [state]);

        let messages = changes(Some(&before), &with_b(3, Value::Integer(2), "mV"));
        assert_eq!(components(&messages[0])["b"]["unit_of_measurement"], "mV");

        let messages = changes(Some(&before), &with_b(3, Value::Boolean(true), ""));
        assert_eq!(components(&messages[0])["b"], json!({ "platform": "sensor" }));
        assert_eq!(components(&messages[1])["b"]["platform"], "binary_sensor");

        let messages = changes(Some(&with_b(1, Value::Text("error".to_owned()), "V")), &before);
        assert_eq!([&messages[0].1, &messages[1].0, &messages[2].1], ["None", CONFIG, "2"]);
    }
}
