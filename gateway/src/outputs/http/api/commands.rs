//! Commands, for one device or for many.

use std::time::Duration;

use axum::Json;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::selection::Selection;
use super::{Answer, Body, Client, Limit, Order, Parameters, Problem, Segment, given};
use crate::manage::text_or_hex;
use crate::{BatchInfo, CommandInfo, CommandQuery, DEFAULT_COMMAND_EXPIRY, SentBatch, Tag};

/// Its location is relative, so that it also holds under a proxy's prefix.
type Created<T> = Result<(StatusCode, [(HeaderName, String); 1], Json<T>), Problem>;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct ListParameters {
    /// Only this device's.
    device: Option<String>,
    /// Only those of devices that have this tag. If it is repeated, all must match.
    #[serde(default)]
    #[param(inline)]
    tag: Vec<Tag>,
    /// Only those of this batch.
    #[serde(default, deserialize_with = "given")]
    batch: Option<u64>,
    /// The last page's `cursor`. 0 is the start, in either order.
    #[serde(default)]
    after: u64,
    /// The most entries in a page.
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
    #[serde(default)]
    #[param(inline)]
    order: Order,
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct CommandPage {
    commands: Vec<CommandInfo>,
    /// The next request's `after`.
    cursor: u64,
    /// Whether to ask for another page at once.
    more: bool,
}

/// Commands and what became of them
#[utoipa::path(
    get, path = "/api/v1/commands", operation_id = "listCommands",
    params(ListParameters),
    responses((status = 200, description = "One page.", body = CommandPage), (status = 404)),
)]
pub(in crate::outputs::http) async fn list(
    client: Client,
    Parameters(parameters): Parameters<ListParameters>,
) -> Answer<CommandPage> {
    let ListParameters { device, tag: tags, batch, after, limit, order } = parameters;
    let (limit, newest_first) = (limit.0, order == Order::Newest);
    let query = CommandQuery { device, tags, batch, after, limit: Some(limit + 1), newest_first };
    let mut commands = client.run(move |gateway| gateway.find_commands(&query)).await?;
    let more = commands.len() > limit;
    commands.truncate(limit);
    let cursor = commands.last().map_or(after, |command| command.id);
    Ok(Json(CommandPage { commands, cursor, more }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `device` and `command`")]
pub(in crate::outputs::http) struct NewCommand {
    device: String,
    /// 1 to 512 bytes of text. Either this or `command_hex` is needed.
    #[schema(min_length = 1, max_length = 512)]
    command: Option<String>,
    /// 1 to 512 bytes of any kind, in hexadecimal.
    #[schema(pattern = "^([0-9a-fA-F]{2}){1,512}$")]
    command_hex: Option<String>,
    #[schema(minimum = 1, maximum = 316_224_000, default = 604_800)]
    expires_seconds: Option<u64>,
    /// 1 to 128 bytes. The header `Idempotency-Key` does the same.
    #[schema(min_length = 1, max_length = 128)]
    idempotency_key: Option<String>,
}

/// Queue a command
///
/// If the device has had a command with the same idempotency key, the answer is that one. Without a
/// key, each request queues another.
#[utoipa::path(
    post, path = "/api/v1/commands", operation_id = "sendCommand",
    request_body = NewCommand,
    responses(
        (
            status = 201, description = "It is stored, and will run at most once.", body = CommandInfo,
            headers(("Location" = String, description = "Relative to this path.")),
        ),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn send(
    client: Client,
    headers: HeaderMap,
    Body(body): Body<NewCommand>,
) -> Created<CommandInfo> {
    let NewCommand { device, command, command_hex, expires_seconds, idempotency_key } = body;
    let command = text_or_hex(command, command_hex)?;
    let (lifetime, key) = (lifetime(expires_seconds), key(idempotency_key, &headers)?);
    let queued = client
        .run(move |it| it.send_command_once(&device, &command, lifetime, key.as_deref()))
        .await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("commands/{}", queued.id))], Json(queued)))
}

/// One command
#[utoipa::path(
    get, path = "/api/v1/commands/{id}", operation_id = "getCommand",
    params(("id" = u64, Path)),
    responses((status = 200, description = "The command.", body = CommandInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn show(
    client: Client,
    Segment(id): Segment<u64>,
) -> Answer<CommandInfo> {
    client.run(move |gateway| gateway.command(id)).await.map(Json)
}

/// Withdraw a command that has not been sent
#[utoipa::path(
    delete, path = "/api/v1/commands/{id}", operation_id = "cancelCommand",
    params(("id" = u64, Path)),
    responses(
        (status = 200, description = "The command, now cancelled.", body = CommandInfo),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn cancel(
    client: Client,
    Segment(id): Segment<u64>,
) -> Answer<CommandInfo> {
    client.run(move |gateway| gateway.cancel_command(id)).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct NewBatch {
    devices: Selection,
    /// 1 to 512 bytes of text. Either this or `command_hex` is needed.
    #[schema(min_length = 1, max_length = 512)]
    command: Option<String>,
    /// 1 to 512 bytes of any kind, in hexadecimal.
    #[schema(pattern = "^([0-9a-fA-F]{2}){1,512}$")]
    command_hex: Option<String>,
    #[schema(minimum = 1, maximum = 316_224_000, default = 604_800)]
    expires_seconds: Option<u64>,
    /// 1 to 128 bytes. The header `Idempotency-Key` does the same.
    #[schema(min_length = 1, max_length = 128)]
    idempotency_key: Option<String>,
}

/// Queue a command for many devices
///
/// With the same idempotency key, a request that is repeated queues it only for those that lack it.
#[utoipa::path(
    post, path = "/api/v1/batches", operation_id = "sendBatch",
    request_body = NewBatch,
    responses(
        (
            status = 201, description = "It is stored.", body = SentBatch,
            headers(("Location" = String, description = "Relative to this path.")),
        ),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn send_batch(
    client: Client,
    headers: HeaderMap,
    Body(body): Body<NewBatch>,
) -> Created<SentBatch> {
    let NewBatch { devices, command, command_hex, expires_seconds, idempotency_key } = body;
    let command = text_or_hex(command, command_hex)?;
    let (lifetime, key) = (lifetime(expires_seconds), key(idempotency_key, &headers)?);
    let sent = client
        .change(move |it| it.send_batch(&devices.names(it)?, &command, lifetime, key.as_deref()))
        .await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("batches/{}", sent.info.batch))], Json(sent)))
}

/// How a batch has gone so far
#[utoipa::path(
    get, path = "/api/v1/batches/{id}", operation_id = "getBatch",
    params(("id" = u64, Path)),
    responses((status = 200, description = "The batch.", body = BatchInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn show_batch(
    client: Client,
    Segment(id): Segment<u64>,
) -> Answer<BatchInfo> {
    client.run(move |gateway| gateway.batch(id)).await.map(Json)
}

/// Withdraw those commands of a batch that have not been sent
#[utoipa::path(
    delete, path = "/api/v1/batches/{id}", operation_id = "cancelBatch",
    params(("id" = u64, Path)),
    responses((status = 200, description = "The batch.", body = BatchInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn cancel_batch(
    client: Client,
    Segment(id): Segment<u64>,
) -> Answer<BatchInfo> {
    client.change(move |gateway| gateway.cancel_batch(id)).await.map(Json)
}

fn lifetime(seconds: Option<u64>) -> Duration {
    seconds.map_or(DEFAULT_COMMAND_EXPIRY, Duration::from_secs)
}

fn key(in_body: Option<String>, headers: &HeaderMap) -> Result<Option<String>, Problem> {
    let Some(header) = headers.get("idempotency-key") else { return Ok(in_body) };
    let header = header.to_str().or(Err(Problem::invalid("Idempotency-Key must be ASCII")))?;
    match in_body {
        Some(other) if other != header => {
            Err(Problem::invalid("the request has two idempotency keys"))
        }
        _ => Ok(Some(header.to_owned())),
    }
}
