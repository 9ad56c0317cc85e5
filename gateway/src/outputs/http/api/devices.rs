//! Listing devices, enrolling them, and changing one.

use std::path::Path;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, Body, Client, Limit, Parameters, Problem, Segment, Upload, given};
use crate::name::fold;
use crate::outputs::http::filter::{Filter, Matches};
use crate::store::Health;
use crate::{DeviceDetails, DeviceInfo, Enrolled, Error, Gateway, Suite, Tag, TagInfo};

const MANIFEST: &str = "the manifest";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct ListParameters {
    /// Part of the name or the firmware version, in any case, with or without accents.
    search: Option<String>,
    /// Only this class.
    class: Option<String>,
    /// Only those that have this tag. If it is repeated, all must match.
    #[serde(default)]
    #[param(inline)]
    tag: Vec<Tag>,
    /// Only this suite.
    #[serde(default, deserialize_with = "suite")]
    #[param(value_type = Option<String>)]
    suite: Option<Suite>,
    /// Only those whose firmware declares exactly this version.
    firmware: Option<String>,
    /// Only those that are, or are not, revoked.
    #[serde(default, deserialize_with = "given")]
    revoked: Option<bool>,
    /// Only those with, or without, a pending command.
    #[serde(default, deserialize_with = "given")]
    pending: Option<bool>,
    /// Only those in this state. Each device is in one.
    #[param(inline)]
    health: Option<Health>,
    /// Only those with, or without, a clone warning.
    #[serde(default, deserialize_with = "given")]
    clone_warning: Option<bool>,
    /// The last page's `cursor`.
    after: Option<String>,
    /// The most entries in a page.
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
struct DevicePage<'a> {
    #[schema(value_type = Vec<DeviceInfo>)]
    devices: &'a [DeviceInfo],
    /// Matches on all pages.
    total: usize,
    /// Those of them that come before this page.
    skipped: usize,
    /// The next request's `after`.
    cursor: Option<&'a str>,
    /// Whether to ask for another page at once.
    more: bool,
}

/// Devices, by name
#[utoipa::path(
    get, path = "/api/v1/devices", operation_id = "listDevices",
    params(ListParameters),
    responses((status = 200, description = "Up to a second old, or more in a large fleet.", body = DevicePage)),
)]
pub(in crate::outputs::http) async fn list(
    client: Client,
    Parameters(parameters): Parameters<ListParameters>,
) -> Result<Response, Problem> {
    let ListParameters {
        search,
        class,
        tag: mut tags,
        suite,
        firmware,
        revoked,
        pending,
        health,
        clone_warning,
        after,
        limit,
    } = parameters;
    let (fleet, within) = client.fleet().await?;
    // SECURITY: A limited token lists only its devices.
    tags.extend(within.cloned());
    tags.sort_unstable();
    tags.dedup();
    let filter =
        Filter { search, class, tags, suite, firmware, health, revoked, clone_warning, pending };
    let from = after.clone();
    let find = move |gateway: &mut Gateway| {
        let (found, now) = (filter.find(&fleet.census, from.as_deref(), limit.0), gateway.now());
        Ok((gateway.store().devices_at(&found.rows, now)?, found))
    };
    let (devices, Matches { total, skipped, last, more, .. }) = client.run(find).await?;
    // The last may have been renamed or erased just now.
    let named = devices.last().map(|it| &*it.name).filter(|name| Some(fold(name)) == last);
    let cursor = named.or(last.as_deref()).or(after.as_deref());
    Ok(Json(DevicePage { devices: &devices, total, skipped, cursor, more }).into_response())
}

/// One device, with its keys and link history
#[utoipa::path(
    get, path = "/api/v1/devices/{name}", operation_id = "getDevice",
    params(("name" = String, Path, description = "The device's name, in any case.")),
    responses((status = 200, description = "The device.", body = DeviceDetails), (status = 404)),
)]
pub(in crate::outputs::http) async fn show(
    client: Client,
    Segment(name): Segment<String>,
) -> Answer<DeviceDetails> {
    client.run(move |gateway| gateway.device(&name)).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct NewName {
    name: String,
}

/// Rename a device
///
/// Its credential, session, readings and history stay.
#[utoipa::path(
    patch, path = "/api/v1/devices/{name}", operation_id = "renameDevice",
    params(("name" = String, Path, description = "The device's name, in any case.")),
    request_body = NewName,
    responses(
        (status = 200, description = "The device.", body = DeviceDetails),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn rename(
    client: Client,
    Segment(old): Segment<String>,
    Body(NewName { name }): Body<NewName>,
) -> Answer<DeviceDetails> {
    client.change(move |it| it.rename(&old, &name).and_then(|()| it.device(&name))).await.map(Json)
}

/// Lock a device's credential out for good
///
/// Its readings stay, and its commands are cancelled.
#[utoipa::path(
    post, path = "/api/v1/devices/{name}/revoke", operation_id = "revokeDevice",
    params(("name" = String, Path, description = "The device's name, in any case.")),
    responses((status = 200, description = "The device.", body = DeviceDetails), (status = 404)),
)]
pub(in crate::outputs::http) async fn revoke(
    client: Client,
    Segment(name): Segment<String>,
) -> Answer<DeviceDetails> {
    let device = client.run(move |it| it.revoke(&name).and_then(|()| it.device(&name))).await;
    client.context.fleet.forget().await;
    device.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct EnrolParameters {
    /// Whether a new board may take over the name and history of an enrolled device.
    #[serde(default)]
    replace: bool,
}

/// Register the devices in a factory's manifest, or none if a line is refused
///
/// The manifest is what `fyber credential make` wrote, and holds no secret. Sending it again does
/// only what is left to do.
#[utoipa::path(
    post, path = "/api/v1/manifests", operation_id = "importManifest",
    params(EnrolParameters),
    request_body(content = String, content_type = "text/plain", description = "JSON lines."),
    responses((status = 200, description = "All are enrolled.", body = Enrolled)),
)]
pub(in crate::outputs::http) async fn enrol(
    client: Client,
    Parameters(EnrolParameters { replace }): Parameters<EnrolParameters>,
    Upload(manifest): Upload,
) -> Answer<Enrolled> {
    let text =
        String::from_utf8(manifest.into()).or(Err(Problem::invalid("a manifest is UTF-8")))?;
    let enrolled = client.change(move |gateway| {
        let imported = gateway.import_lines(&text, Path::new(MANIFEST), replace, |_, _| ());
        imported.map_err(|error| match &error {
            Error::BadFile { path, .. } if path == MANIFEST => Error::refused(error.to_string()),
            _ => error,
        })
    });
    enrolled.await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct TagList {
    tags: Vec<TagInfo>,
}

/// The tags that are in use
#[utoipa::path(
    get, path = "/api/v1/tags", operation_id = "listTags",
    responses((status = 200, description = "By key and value.", body = TagList)),
)]
pub(in crate::outputs::http) async fn tags(client: Client) -> Answer<TagList> {
    Ok(Json(TagList { tags: client.run(|gateway| gateway.tags()).await? }))
}

/// A `+` arrives as a space unless the client has escaped it.
fn suite<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Suite>, D::Error> {
    let suite = String::deserialize(deserializer)?.trim().replace(' ', "+").parse();
    suite.map(Some).map_err(|_| D::Error::custom("expected a suite, such as fyber768+x25519"))
}
