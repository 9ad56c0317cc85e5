//! Firmware images and their rollouts.

use std::time::Duration;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::selection::{Chosen, Selected, Selection};
use super::{Answer, Body, Client, Limit, Parameters, Segment, Upload};
use crate::name::fold;
use crate::outputs::http::database::Lane;
use crate::{
    Error, Gateway, ImageInfo, Package, RolloutInfo, RolloutOptions, UpdateInfo, UpdateState,
};

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct ImageList {
    images: Vec<ImageInfo>,
}

/// Firmware images, by board and sequence
#[utoipa::path(
    get, path = "/api/v1/images", operation_id = "listImages",
    responses(
        (status = 200, description = "All of them, which are 1,000 at most.", body = ImageList),
    ),
)]
pub(in crate::outputs::http) async fn images(client: Client) -> Answer<ImageList> {
    Ok(Json(ImageList { images: client.run(|gateway| gateway.images()).await? }))
}

/// Put a package in the store
///
/// It is what `fyber update sign` wrote. No device gets it until it is deployed.
#[utoipa::path(
    post, path = "/api/v1/images", operation_id = "addImage",
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "It is stored.", body = ImageInfo)),
)]
pub(in crate::outputs::http) async fn add_image(
    client: Client,
    Upload(bytes): Upload,
) -> Answer<ImageInfo> {
    let added = client.change(move |gateway| {
        gateway.add_image(&Package::parse(&bytes).map_err(|it| Error::refused(it.to_string()))?)
    });
    added.await.map(Json)
}

/// Delete an image, unless a rollout still needs it
#[utoipa::path(
    delete, path = "/api/v1/images/{board}/{sequence}", operation_id = "removeImage",
    params(("board" = String, Path), ("sequence" = u64, Path)),
    responses(
        (status = 200, description = "The image that is gone.", body = ImageInfo),
        (status = 404),
    ),
)]
pub(in crate::outputs::http) async fn remove_image(
    client: Client,
    Segment((board, sequence)): Segment<(String, u64)>,
) -> Answer<ImageInfo> {
    client.change(move |gateway| gateway.remove_image(&board, sequence)).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct RolloutList {
    rollouts: Vec<RolloutInfo>,
}

/// Rollouts, oldest first
#[utoipa::path(
    get, path = "/api/v1/rollouts", operation_id = "listRollouts",
    responses((status = 200, description = "Up to a second old, or more in a large fleet.", body = RolloutList)),
)]
pub(in crate::outputs::http) async fn list(client: Client) -> Answer<RolloutList> {
    let (fleet, within) = client.fleet().await?;
    // SECURITY: A limited token's rollouts count only its devices.
    if within.is_some() {
        return Ok(Json(RolloutList { rollouts: client.run(|gateway| gateway.rollouts()).await? }));
    }
    Ok(Json(RolloutList { rollouts: fleet.rollouts.clone() }))
}

/// One rollout
#[utoipa::path(
    get, path = "/api/v1/rollouts/{version}", operation_id = "getRollout",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    responses((status = 200, description = "The rollout.", body = RolloutInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn show(
    client: Client,
    Segment(version): Segment<String>,
) -> Answer<RolloutInfo> {
    client.run(move |gateway| gateway.rollout(&version)).await.map(Json)
}

/// How fast a rollout goes, and when it pauses itself. What is left out stays as it is.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct Options {
    #[schema(minimum = 1, maximum = 10_000)]
    max_downloads: Option<u32>,
    #[schema(minimum = 1, maximum = 1_000_000)]
    pause_after: Option<u32>,
    #[schema(maximum = 100)]
    pause_percent: Option<u8>,
    #[schema(minimum = 1, maximum = 86_400)]
    silence_seconds: Option<u64>,
}

impl From<Options> for RolloutOptions {
    fn from(
        Options { max_downloads, pause_after, pause_percent, silence_seconds }: Options,
    ) -> Self {
        let silence = silence_seconds.map(Duration::from_secs);
        Self { max_downloads, pause_after, pause_percent, silence }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct Deployment {
    devices: Selection,
    /// Only this share of the devices, with those that are in the rollout already.
    #[schema(minimum = 1, maximum = 100, default = 100)]
    percent: Option<u8>,
    #[serde(default)]
    options: Options,
}

/// Start or widen a rollout
///
/// If it is deployed to tags, a device that gains them later joins it, unless the token is limited
/// to a tag.
#[utoipa::path(
    post, path = "/api/v1/rollouts/{version}/deploy", operation_id = "deploy",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    request_body = Deployment,
    responses(
        (status = 200, description = "The rollout.", body = RolloutInfo),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn deploy(
    client: Client,
    Segment(version): Segment<String>,
    Body(Deployment { devices, percent, options }): Body<Deployment>,
) -> Answer<RolloutInfo> {
    let (chosen, percent, options) = (devices.check()?, percent.unwrap_or(100), options.into());
    let deployed = client.change(move |gateway| match chosen {
        Chosen::Names(names) => gateway.deploy(&version, &names, percent, &options),
        Chosen::Matching(selector) => gateway.deploy_to(&version, &selector, percent, &options),
    });
    deployed.await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct Retried {
    /// The devices that will be offered the image again.
    retried: usize,
}

/// Offer an image again to devices that gave it up
#[utoipa::path(
    post, path = "/api/v1/rollouts/{version}/retry", operation_id = "retryUpdates",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    request_body = Selected,
    responses(
        (status = 200, description = "Done.", body = Retried),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn retry(
    client: Client,
    Segment(version): Segment<String>,
    Body(body): Body<Selected>,
) -> Answer<Retried> {
    let retried =
        client.change(move |it| it.retry_update(&version, &body.devices.names(it)?)).await?;
    Ok(Json(Retried { retried }))
}

/// Stop downloads where they are, and tell no more devices to install
#[utoipa::path(
    post, path = "/api/v1/rollouts/{version}/pause", operation_id = "pauseRollout",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    responses((status = 200, description = "The rollout.", body = RolloutInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn pause(
    client: Client,
    Segment(version): Segment<String>,
) -> Answer<RolloutInfo> {
    client.change_in(Lane::Urgent, move |gateway| gateway.pause_rollout(&version)).await.map(Json)
}

/// Let a paused rollout go on, or change the options of one that runs
#[utoipa::path(
    post, path = "/api/v1/rollouts/{version}/resume", operation_id = "resumeRollout",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    request_body = Options,
    responses((status = 200, description = "The rollout.", body = RolloutInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn resume(
    client: Client,
    Segment(version): Segment<String>,
    Body(options): Body<Options>,
) -> Answer<RolloutInfo> {
    client.change(move |gateway| gateway.resume_rollout(&version, &options.into())).await.map(Json)
}

/// End a rollout
///
/// Devices that have been told to install go on.
#[utoipa::path(
    post, path = "/api/v1/rollouts/{version}/cancel", operation_id = "cancelRollout",
    params(("version" = String, Path, description = "The version that the rollout installs.")),
    responses((status = 200, description = "The rollout.", body = RolloutInfo), (status = 404)),
)]
pub(in crate::outputs::http) async fn cancel(
    client: Client,
    Segment(version): Segment<String>,
) -> Answer<RolloutInfo> {
    client.change_in(Lane::Urgent, move |gateway| gateway.cancel_rollout(&version)).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct UpdateParameters {
    /// Only this rollout's.
    version: Option<String>,
    /// Only this device's.
    device: Option<String>,
    /// Only those in this state.
    #[param(inline)]
    state: Option<UpdateState>,
    /// The last page's `cursor`.
    after: Option<String>,
    /// The most entries in a page.
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct UpdatePage {
    updates: Vec<UpdateInfo>,
    /// Matches on all pages.
    total: usize,
    /// The next request's `after`.
    cursor: Option<String>,
    /// Whether to ask for another page at once.
    more: bool,
}

/// The devices that are in a rollout, by name
#[utoipa::path(
    get, path = "/api/v1/updates", operation_id = "listUpdates",
    params(UpdateParameters),
    responses((status = 200, description = "One page.", body = UpdatePage), (status = 404)),
)]
pub(in crate::outputs::http) async fn updates(
    client: Client,
    Parameters(parameters): Parameters<UpdateParameters>,
) -> Answer<UpdatePage> {
    let UpdateParameters { version, device, state, after, limit } = parameters;
    let read = move |gateway: &mut Gateway| {
        let device = device.map(|name| gateway.device(&name)).transpose()?;
        let mut updates = gateway.updates(version.as_deref())?;
        updates.retain(|update| {
            state.is_none_or(|state| state == update.state)
                && device.as_ref().is_none_or(|device| device.info.name == update.device)
        });
        Ok(updates)
    };
    let mut updates = client.run(read).await?;
    let total = updates.len();
    if let Some(after) = after.as_deref().map(fold) {
        updates.drain(..updates.partition_point(|update| fold(&update.device) <= after));
    }
    let more = updates.len() > limit.0;
    updates.truncate(limit.0);
    let cursor = updates.last().map(|update| update.device.clone()).or(after);
    Ok(Json(UpdatePage { updates, total, cursor, more }))
}
