//! The JSON API. `openapi.json` is its reference, and the tests hold the two together.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use super::fleet::{Filter, Health};
use super::problem::Problem;
use super::{State, series};
use crate::{
    CommandInfo, DEFAULT_COMMAND_EXPIRY, DeviceDetails, DeviceInfo, ReadingQuery, Status,
    StoredReading, Suite, Timestamp,
};

pub(super) type Answer<T> = Result<Json<T>, Problem>;
// Extracted as results, so that a rejection becomes a `Problem` like any other.
pub(super) type Parameters<T> = Result<Query<T>, QueryRejection>;
pub(super) type Segment<T> = Result<Path<T>, PathRejection>;

/// Touches no store, so that it answers whatever the other requests are doing.
pub(super) async fn health(context: State) -> Response {
    let server = context.server.status();
    match server.store_error.or(server.retention_error) {
        None => Json(json!({ "status": "ok" })).into_response(),
        Some(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "failing" }))).into_response()
        }
    }
}

pub(super) async fn status(context: State) -> Answer<Status> {
    let fleet = context.fleet.get(&context.database).await?;
    Ok(Json(Status { server: Some(context.server.status()), ..fleet.status.clone() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DeviceParameters {
    search: Option<String>,
    class: Option<String>,
    #[serde(default, deserialize_with = "suite")]
    suite: Option<Suite>,
    health: Option<Health>,
    clone_warning: Option<bool>,
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize)]
struct DevicePage<'a> {
    devices: Vec<&'a DeviceInfo>,
    total: usize,
    cursor: Option<&'a str>,
    more: bool,
}

pub(super) async fn devices(
    context: State,
    parameters: Parameters<DeviceParameters>,
) -> Result<Response, Problem> {
    let DeviceParameters { search, class, suite, health, clone_warning, after, limit } =
        parameters?.0;
    let fleet = context.fleet.get(&context.database).await?;
    let filter = Filter { search, class, suite, health, clone_warning };
    let (total, mut devices) = fleet.find(&filter, after.as_deref());
    let more = devices.len() > limit.0;
    devices.truncate(limit.0);
    let cursor = devices.last().map(|device| &*device.name).or(after.as_deref());
    Ok(Json(DevicePage { devices, total, cursor, more }).into_response())
}

pub(super) async fn device(context: State, name: Segment<String>) -> Answer<DeviceDetails> {
    let name = name?.0;
    context.database.run(move |gateway| gateway.device(&name)).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SeriesParameters {
    #[serde(default, deserialize_with = "time")]
    since: Option<Timestamp>,
    #[serde(default, deserialize_with = "time")]
    until: Option<Timestamp>,
    #[serde(default)]
    points: UpTo<2000, 300>,
}

pub(super) async fn series(
    context: State,
    name: Segment<String>,
    parameters: Parameters<SeriesParameters>,
) -> Answer<series::Summary> {
    let SeriesParameters { since, until, points } = parameters?.0;
    let query = ReadingQuery { device: Some(name?.0), since, until, ..ReadingQuery::default() };
    context.database.run(move |gateway| series::summarise(gateway, query, points.0)).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadingParameters {
    device: Option<String>,
    name: Option<String>,
    #[serde(default, deserialize_with = "time")]
    since: Option<Timestamp>,
    #[serde(default, deserialize_with = "time")]
    until: Option<Timestamp>,
    #[serde(default)]
    after: u64,
    #[serde(default)]
    limit: Limit,
    #[serde(default)]
    order: Order,
}

#[derive(Serialize)]
pub(super) struct ReadingPage {
    readings: Vec<StoredReading>,
    cursor: u64,
    more: bool,
}

pub(super) async fn readings(
    context: State,
    parameters: Parameters<ReadingParameters>,
) -> Answer<ReadingPage> {
    let ReadingParameters { device, name, since, until, after, limit, order } = parameters?.0;
    let newest_first = order == Order::Newest;
    let query = ReadingQuery { device, name, since, until, after, limit: limit.0, newest_first };
    let page = context.database.run(move |gateway| gateway.readings(&query)).await?;
    Ok(Json(ReadingPage { readings: page.readings, cursor: page.cursor, more: page.more }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandParameters {
    device: Option<String>,
    #[serde(default)]
    after: u64,
    #[serde(default)]
    limit: Limit,
    #[serde(default)]
    order: Order,
}

#[derive(Serialize)]
pub(super) struct CommandPage {
    commands: Vec<CommandInfo>,
    cursor: u64,
    more: bool,
}

pub(super) async fn commands(
    context: State,
    parameters: Parameters<CommandParameters>,
) -> Answer<CommandPage> {
    let CommandParameters { device, after, limit, order } = parameters?.0;
    let (limit, newest_first) = (limit.0, order == Order::Newest);
    let mut commands = context
        .database
        .run(move |gateway| {
            let now = Timestamp::now();
            gateway.store().command_page(device.as_deref(), after, limit + 1, newest_first, now)
        })
        .await?;
    let more = commands.len() > limit;
    commands.truncate(limit);
    let cursor = commands.last().map_or(after, |command| command.id);
    Ok(Json(CommandPage { commands, cursor, more }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `device` and `command`")]
pub(super) struct NewCommand {
    device: String,
    command: String,
    expires_seconds: Option<u64>,
}

pub(super) async fn send_command(
    context: State,
    body: Result<Json<NewCommand>, JsonRejection>,
) -> Result<Response, Problem> {
    let NewCommand { device, command, expires_seconds } = body?.0;
    let lifetime = expires_seconds.map_or(DEFAULT_COMMAND_EXPIRY, Duration::from_secs);
    let queued = context
        .database
        .run(move |gateway| gateway.send_command(&device, command.as_bytes(), lifetime))
        .await?;
    // Relative, so that it also holds under a proxy's prefix.
    let location = [(LOCATION, format!("commands/{}", queued.id))];
    Ok((StatusCode::CREATED, location, Json(queued)).into_response())
}

pub(super) async fn command(context: State, id: Segment<u64>) -> Answer<CommandInfo> {
    let id = id?.0;
    context.database.run(move |gateway| gateway.command(id)).await.map(Json)
}

pub(super) async fn cancel_command(context: State, id: Segment<u64>) -> Answer<CommandInfo> {
    let id = id?.0;
    context.database.run(move |gateway| gateway.cancel_command(id)).await.map(Json)
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Oldest,
    Newest,
}

/// A count from 1 to `MOST`.
pub(super) struct UpTo<const MOST: usize, const DEFAULT: usize>(pub(super) usize);

pub(super) type Limit = UpTo<10_000, 1000>;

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

// In the next two, a `+` arrives as a space unless the client has escaped it.

fn suite<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Suite>, D::Error> {
    let suite = String::deserialize(deserializer)?.trim().replace(' ', "+").parse();
    suite.map(Some).map_err(|_| D::Error::custom("expected a suite, such as fyber768+x25519"))
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let mended = || text.rsplit_once(' ').and_then(|(a, b)| format!("{a}+{b}").parse().ok());
    let time: jiff::Timestamp = text.parse().ok().or_else(mended).ok_or_else(|| {
        D::Error::custom("expected a time with its offset, such as 2026-03-01T12:00:00Z")
    })?;
    Ok(Some(Timestamp::from_unix_millis(time.as_millisecond())))
}
