//! The JSON API. Each handler's comment and attribute go into the OpenAPI document.

pub(super) mod commands;
pub(super) mod devices;
pub(super) mod events;
pub(super) mod fleet;
pub(super) mod readings;
pub(super) mod rollouts;
mod selection;
pub(super) mod settings;
pub(super) mod status;

use axum::Json;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::extract::{Body, Client, Parameters, Segment, Upload};
use super::problem::Problem;
use crate::Timestamp;

type Answer<T> = Result<Json<T>, Problem>;

/// Which come first, in the order stored.
#[derive(Default, Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Oldest,
    Newest,
}

/// A count from 1 to `MOST`.
struct UpTo<const MOST: usize, const DEFAULT: usize>(usize);

type Limit = UpTo<10_000, 1000>;

impl<const MOST: usize, const DEFAULT: usize> Default for UpTo<MOST, DEFAULT> {
    fn default() -> Self {
        Self(DEFAULT)
    }
}

impl<'de, const MOST: usize, const DEFAULT: usize> Deserialize<'de> for UpTo<MOST, DEFAULT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count = usize::deserialize(deserializer).ok().filter(|n| (1..=MOST).contains(n));
        count.map(Self).ok_or_else(|| D::Error::custom(format!("expected 1 to {MOST}")))
    }
}

impl<const MOST: usize, const DEFAULT: usize> PartialSchema for UpTo<MOST, DEFAULT> {
    fn schema() -> RefOr<Schema> {
        let count = ObjectBuilder::new().schema_type(Type::Integer).default(Some(DEFAULT.into()));
        count.minimum(Some(1)).maximum(Some(MOST)).into()
    }
}

impl<const MOST: usize, const DEFAULT: usize> ToSchema for UpTo<MOST, DEFAULT> {}

/// A `+` arrives as a space unless the client has escaped it.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let mended = || text.rsplit_once(' ').and_then(|(a, b)| format!("{a}+{b}").parse().ok());
    let time: jiff::Timestamp = text.parse().ok().or_else(mended).ok_or_else(|| {
        D::Error::custom("expected a time with its offset, such as 2026-03-01T12:00:00Z")
    })?;
    Ok(Some(Timestamp::from_unix_millis(time.as_millisecond())))
}

/// For a parameter that is refused if it is empty, which the parser would take as missing.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
