//! From a reading's unit to Home Assistant's unit and device class.
//!
//! Home Assistant rejects a whole device for one unit that does not fit its class. So a class is
//! only ever chosen together with its unit, and an unknown unit has none.

use crate::config::mqtt::{SensorClasses, StateClass};
use crate::outputs::mqtt::senml::respell;

#[derive(Debug, PartialEq)]
pub(super) struct Quantity<'a> {
    pub(super) unit: Option<&'a str>,
    pub(super) class: Option<&'a str>,
}

impl<'a> Quantity<'a> {
    /// The device class and the state class, of which the operator may have `given` either.
    pub(super) fn classes(
        &self,
        given: Option<&'a SensorClasses>,
    ) -> (Option<&'a str>, Option<StateClass>) {
        let (device, state) =
            given.map_or((None, None), |it| (it.device_class.as_ref(), it.state_class));
        let device = match (device, self.class, state) {
            (Some(given), ..) => given.name(),
            // To Home Assistant, energy that rises and falls is of another class.
            (None, Some("energy"), Some(StateClass::Measurement)) => Some("energy_storage"),
            (None, by_unit, _) => by_unit,
        };
        let state = state.unwrap_or(match device {
            // A meter, which may start again from zero.
            Some("energy" | "gas" | "reactive_energy" | "volume" | "water") => {
                StateClass::TotalIncreasing
            }
            Some("monetary") => StateClass::Total,
            _ => StateClass::Measurement,
        });
        (device, Some(state).filter(|&state| state != StateClass::None))
    }
}

pub(super) fn describe<'a>(name: &str, unit: &'a str) -> Quantity<'a> {
    let unit = respell(unit.trim());
    let (unit, class) = match unit {
        "" | "/" | "count" => ("", None),
        "pH" => ("", Some("ph")),
        "Cel" => ("°C", Some("temperature")),
        "K" | "°F" => (unit, Some("temperature")),
        "%RH" => ("%", Some("humidity")),
        "%EL" => ("%", Some("battery")),
        "Pa" | "hPa" | "kPa" | "mbar" | "bar" | "psi" => (unit, Some("pressure")),
        "V" | "mV" => (unit, Some("voltage")),
        "A" | "mA" => (unit, Some("current")),
        "W" | "kW" | "mW" => (unit, Some("power")),
        "VA" | "kVA" => (unit, Some("apparent_power")),
        "var" | "kvar" => (unit, Some("reactive_power")),
        "J" | "Wh" | "kWh" => (unit, Some("energy")),
        "Hz" | "MHz" => (unit, Some("frequency")),
        "lx" => (unit, Some("illuminance")),
        "W/m2" => ("W/m²", Some("irradiance")),
        "dBm" => (unit, Some("signal_strength")),
        "m" | "mm" | "cm" | "km" => (unit, Some("distance")),
        "m2" => ("m²", Some("area")),
        "m/s" | "km/h" => (unit, Some("speed")),
        "mm/h" => (unit, Some("precipitation_intensity")),
        "kg" | "g" => (unit, Some("weight")),
        "s" | "ms" | "min" | "h" => (unit, Some("duration")),
        "EL" => ("s", Some("duration")),
        "bit" | "B" | "KiB" | "GB" => (unit, Some("data_size")),
        "bit/s" | "Mbit/s" | "B/s" | "MB/s" => (unit, Some("data_rate")),
        "l/s" => ("L/s", Some("volume_flow_rate")),
        "m3/s" => ("m³/s", Some("volume_flow_rate")),

        // These measure many things, and only the name can tell which.
        "/100" => (
            "%",
            by_name(name, &[("batt", "battery"), ("humid", "humidity"), ("moist", "moisture")]),
        ),
        "ppm" => (unit, by_name(name, &[("co2", "carbon_dioxide")])),
        "ug/m3" => ("\u{3bc}g/m³", by_name(name, &[("pm25", "pm25"), ("pm10", "pm10")])),

        "/1000" => ("‰", None),
        "deg" | "lat" | "lon" => ("°", None),
        "Ohm" => ("\u{3a9}", None),
        "l" => ("L", None),
        "m3" => ("m³", None),
        "m/s2" => ("m/s²", None),
        _ => (unit, None),
    };
    Quantity { unit: Some(unit).filter(|unit| !unit.is_empty()), class }
}

fn by_name(name: &str, classes: &[(&str, &'static str)]) -> Option<&'static str> {
    // PM1.0 is not PM10.
    let mut name = name.to_lowercase().replace("1.0", "1").replace("1_0", "1");
    name.retain(char::is_alphanumeric);
    classes.iter().find(|(word, _)| name.contains(word)).map(|&(_, class)| class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_has_the_last_word_on_classes() {
        use StateClass::{Measurement, Total, TotalIncreasing};
        for (unit, given, expected) in [
            ("kWh", "", (Some("energy"), Some(TotalIncreasing))),
            ("kWh", "state_class = 'total'", (Some("energy"), Some(Total))),
            ("kWh", "state_class = 'measurement'", (Some("energy_storage"), Some(Measurement))),
            ("m3", "device_class = 'water'", (Some("water"), Some(TotalIncreasing))),
            ("s", "device_class = 'none'\nstate_class = 'none'", (None, None)),
        ] {
            let given = toml::from_str(given).unwrap();
            assert_eq!(describe("a", unit).classes(Some(&given)), expected, "{given:?}");
        }
    }

    #[test]
    fn a_name_gives_a_class_only_with_a_unit_that_fits() {
        for (name, given, unit, class) in [
            ("t", "Cel", Some("°C"), Some("temperature")),
            ("t", "°C", Some("°C"), Some("temperature")),
            ("temperature", "", None, None),
            ("temperature", "furlong", Some("furlong"), None),
            ("Battery", "%", Some("%"), Some("battery")),
            ("battery", "mV", Some("mV"), Some("voltage")),
            ("battery", "/", None, None),
            ("valve", "/100", Some("%"), None),
            ("CO2", "ppm", Some("ppm"), Some("carbon_dioxide")),
            ("CO2", "kg", Some("kg"), Some("weight")),
            ("methane", "ppm", Some("ppm"), None),
            ("PM2.5", "ug/m3", Some("μg/m³"), Some("pm25")),
            ("PM1.0", "ug/m3", Some("μg/m³"), None),
            ("water", "pH", None, Some("ph")),
        ] {
            assert_eq!(describe(name, given), Quantity { unit, class }, "{name} in {given}");
        }
    }
}
