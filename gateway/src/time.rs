//! The wall clock.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fyber_proto::MAX_UNIX_MILLIS;
use serde::{Serialize, Serializer};

/// A millisecond of the years 1970 to 9999. It prints as RFC 3339, in UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The time `millis` after 1970, or the nearest one in range.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self(millis.clamp(0, MAX_UNIX_MILLIS))
    }

    /// The system's clock.
    pub fn now() -> Self {
        Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    /// Milliseconds since 1970.
    pub fn unix_millis(self) -> i64 {
        self.0
    }

    pub(crate) fn after(self, duration: Duration) -> Self {
        Self::from_unix_millis(self.0.saturating_add(millis(duration)))
    }
}

pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = UNIX_EPOCH + Duration::from_millis(self.0.unsigned_abs());
        let text = match self.0 % 1000 {
            0 => humantime::format_rfc3339_seconds(time),
            _ => humantime::format_rfc3339_millis(time),
        };
        f.pad(&text.to_string())
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time = humantime::parse_rfc3339(&String::deserialize(deserializer)?);
        let time = time.map_err(serde::de::Error::custom)?;
        Ok(Self(0).after(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_has_a_spelling() {
        let spell = |millis| Timestamp::from_unix_millis(millis).to_string();
        assert_eq!(spell(i64::MIN), "1970-01-01T00:00:00Z");
        assert_eq!(spell(1_700_000_000_040), "2023-11-14T22:13:20.040Z");
        assert_eq!(spell(i64::MAX), "9999-12-31T23:59:59.999Z");
    }
}
