//! A reading on its way from a file to a node.

use std::sync::Arc;

use fyber_gateway::Value;
use fyber_node::{Reading, Time};

use crate::input::number::Number;

/// A [`Reading`] that owns its text.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// What was measured.
    pub name: Arc<str>,
    /// The value, as the gateway is to store it.
    pub value: Value,
    /// A SenML unit, or empty.
    pub unit: Box<str>,
    /// When it was measured.
    pub time: Time,
}

impl Sample {
    /// The sample as a node takes it.
    pub fn as_reading(&self) -> Reading<'_> {
        let value = match &self.value {
            Value::Integer(number) => fyber_node::Value::Integer(*number),
            Value::Float(number) => (*number).into(),
            Value::Boolean(truth) => (*truth).into(),
            Value::Text(text) => text.as_str().into(),
            // No reader makes a kind that is not listed here, and the node would refuse this.
            _ => f64::NAN.into(),
        };
        Reading::new(&self.name, value).unit(&self.unit).at(self.time)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(number) => Self::Integer(number),
            Number::Float(number) => Self::Float(number),
        }
    }
}
