//! Changes to many devices at once.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::selection::{Chosen, Selected, Selection, parse_tags};
use super::{Answer, Body, Client};
use crate::outputs::http::database::Lane;
use crate::{Erased, Gateway, Result, Selector};

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct Changed {
    /// The devices that were selected.
    devices: usize,
}

async fn apply<T>(
    client: Client,
    lane: Lane,
    selection: Selection,
    change: impl FnOnce(&mut Gateway, &[String]) -> Result<T> + Send + 'static,
) -> Answer<Changed> {
    let changed = client.change_in(lane, |gateway| {
        let names = selection.names(gateway)?;
        change(gateway, &names).map(|_| Changed { devices: names.len() })
    });
    changed.await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct Tagging {
    devices: Selection,
    /// The tags to give them.
    #[serde(default)]
    set: BTreeMap<String, String>,
    /// The keys of the tags to take from them.
    #[serde(default)]
    unset: Vec<String>,
}

/// Set and remove tags
///
/// If that would put a device into a rollout, the token needs the scope `deploy`.
#[utoipa::path(
    post, path = "/api/v1/fleet/tag", operation_id = "tagDevices",
    request_body = Tagging,
    responses((status = 200, description = "Done.", body = Changed), (status = 404)),
)]
pub(in crate::outputs::http) async fn tag(
    client: Client,
    Body(Tagging { devices, set, unset }): Body<Tagging>,
) -> Answer<Changed> {
    let set = parse_tags(&set)?;
    let change = move |gateway: &mut Gateway, names: &[String]| {
        gateway.tag(names, &set, &Vec::from_iter(unset.iter().map(String::as_str)))
    };
    apply(client, Lane::Bulk, devices, change).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct Move {
    devices: Selection,
    /// The new class.
    class: String,
    /// Whether to move also devices that could not connect in it.
    #[serde(default)]
    force: bool,
}

/// Move devices to another class, or none if one is refused
#[utoipa::path(
    post, path = "/api/v1/fleet/move", operation_id = "moveDevices",
    request_body = Move,
    responses(
        (status = 200, description = "Done.", body = Changed),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn move_to_class(
    client: Client,
    Body(Move { devices, class, force }): Body<Move>,
) -> Answer<Changed> {
    apply(client, Lane::Bulk, devices, move |gateway, names| {
        gateway.move_devices(names, &class, force)
    })
    .await
}

/// Lock devices out until they are resumed
///
/// Their nodes keep their readings meanwhile.
#[utoipa::path(
    post, path = "/api/v1/fleet/suspend", operation_id = "suspendDevices",
    request_body = Selected,
    responses(
        (status = 200, description = "Done.", body = Changed),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn suspend(
    client: Client,
    Body(body): Body<Selected>,
) -> Answer<Changed> {
    apply(client, Lane::Urgent, body.devices, Gateway::suspend).await
}

/// Let suspended devices connect again
#[utoipa::path(
    post, path = "/api/v1/fleet/resume", operation_id = "resumeDevices",
    request_body = Selected,
    responses(
        (status = 200, description = "Done.", body = Changed),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn resume(
    client: Client,
    Body(body): Body<Selected>,
) -> Answer<Changed> {
    apply(client, Lane::Bulk, body.devices, Gateway::resume).await
}

/// Have devices replace their own keys when they are next heard from
#[utoipa::path(
    post, path = "/api/v1/fleet/rotate-key", operation_id = "rotateDeviceKeys",
    request_body = Selected,
    responses(
        (status = 200, description = "Done.", body = Changed),
        (status = 404), (status = 409),
    ),
)]
pub(in crate::outputs::http) async fn rotate_key(
    client: Client,
    Body(body): Body<Selected>,
) -> Answer<Changed> {
    apply(client, Lane::Bulk, body.devices, Gateway::rotate_node_keys).await
}

/// Remove devices with all their data
///
/// Here the selection takes in revoked devices too. It cannot be undone.
#[utoipa::path(
    post, path = "/api/v1/fleet/erase", operation_id = "eraseDevices",
    request_body = Selected,
    responses((status = 200, description = "They are gone.", body = Erased), (status = 404)),
)]
pub(in crate::outputs::http) async fn erase(
    client: Client,
    Body(body): Body<Selected>,
) -> Answer<Erased> {
    let chosen = body.devices.check()?;
    let erased = client.change(|gateway| {
        let names = match chosen {
            Chosen::Names(names) => names,
            Chosen::Matching(it) => gateway.select(&Selector { with_revoked: true, ..it })?,
        };
        gateway.erase(&names)
    });
    erased.await.map(Json)
}
