//! The value of a reading or a setting, as the gateway keeps it.

/// What was measured, or set.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// A whole number.
    Integer(i64),
    /// A finite number.
    Float(f64),
    /// True or false.
    Boolean(bool),
    /// Text.
    Text(String),
}

impl Value {
    pub(crate) fn from_wire(value: fyber_proto::Value<'_>) -> Option<Self> {
        use fyber_proto::Value as Wire;
        Some(match value {
            Wire::Integer(number) => Self::Integer(number),
            Wire::Float(number) => Self::Float(number),
            // Widening would turn 45.93 into 45.93000030517578.
            Wire::Single(number) => Self::Float(number.to_string().parse().ok()?),
            Wire::Boolean(truth) => Self::Boolean(truth),
            Wire::Text(text) => Self::Text(text.to_owned()),
            _ => return None,
        })
    }

    pub(crate) fn as_wire(&self) -> fyber_proto::Value<'_> {
        match self {
            Self::Integer(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::Boolean(truth) => (*truth).into(),
            Self::Text(text) => text.as_str().into(),
        }
    }

    /// `None` for what is no single value, and for a whole number that would be rounded.
    pub(crate) fn from_json(value: serde_json::Value) -> Option<Self> {
        use serde_json::Value as Json;
        match value {
            Json::Number(number) if number.is_f64() => number.as_f64().map(Self::Float),
            Json::Number(number) => number.as_i64().map(Self::Integer),
            Json::Bool(truth) => Some(Self::Boolean(truth)),
            Json::String(text) => Some(Self::Text(text)),
            Json::Null | Json::Array(_) | Json::Object(_) => None,
        }
    }
}
