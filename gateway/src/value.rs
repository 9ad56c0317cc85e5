//! A reading's value as the gateway keeps it.

/// What was measured.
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
}
