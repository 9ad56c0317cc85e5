//! The tables `[mqtt.sensors.NAME]`: what a sensor is to Home Assistant, where its unit cannot tell.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `device_class` or `state_class`")]
pub(crate) struct SensorClasses {
    pub(crate) device_class: Option<DeviceClass>,
    pub(crate) state_class: Option<StateClass>,
}

/// Any name of the right form, since Home Assistant adds classes with each release.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct DeviceClass(String);

impl DeviceClass {
    pub(crate) fn name(&self) -> Option<&str> {
        Some(&*self.0).filter(|&name| name != "none")
    }
}

impl TryFrom<String> for DeviceClass {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        ((1..=64).contains(&name.len()) && name.bytes().all(is_plain)).then_some(Self(name)).ok_or(
            "a device class is written as Home Assistant does, such as `water` or `energy_storage`",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StateClass {
    None,
    Measurement,
    MeasurementAngle,
    Total,
    TotalIncreasing,
}
