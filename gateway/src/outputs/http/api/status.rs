//! The gateway as a whole.

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, Client};
use crate::Status;
use crate::outputs::http::State;
use crate::outputs::http::rights::{Abilities, Grant};

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct Health {
    #[schema(inline)]
    status: Verdict,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Failing,
}

/// Whether the gateway can store readings
///
/// It touches no store, so it answers whatever the other requests are doing.
#[utoipa::path(
    get, path = "/health", operation_id = "getHealth",
    responses(
        (status = 200, description = "It can.", body = Health),
        (status = 503, description = "The store fails, or retention has stopped.", body = Health),
    ),
)]
pub(in crate::outputs::http) async fn health(context: State) -> (StatusCode, Json<Health>) {
    let server = context.server.status();
    match server.store_error.or(server.retention_error) {
        None => (StatusCode::OK, Json(Health { status: Verdict::Ok })),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, Json(Health { status: Verdict::Failing })),
    }
}

/// The fleet, the store and the server in figures
///
/// A token that is limited to a tag gets the figures of its devices, with the readings ever stored
/// for them, and none of the server or the store.
#[utoipa::path(
    get, path = "/api/v1/status", operation_id = "getStatus",
    responses((status = 200, description = "Up to a second old, or more in a large fleet.", body = Status)),
)]
pub(in crate::outputs::http) async fn status(client: Client) -> Answer<Status> {
    let (fleet, within) = client.fleet().await?;
    // SECURITY: A limited token's figures count only its devices.
    if within.is_some() {
        let own = fleet.groups().filter(|group| group.traits.has_tags(within));
        let readings = own.clone().map(|group| group.readings).sum::<u128>();
        let (readings, current_key) =
            (readings.try_into().unwrap_or(u64::MAX), fleet.status.current_key);
        let mut status = Status { readings, current_key, ..Status::default() };
        own.for_each(|group| status.count(group));
        return Ok(Json(status.keep_commonest_firmware()));
    }
    Ok(Json(Status { server: Some(client.context.server.status()), ..fleet.status.clone() }))
}

/// What this request's token may do
#[utoipa::path(
    get, path = "/api/v1/token", operation_id = "getToken",
    responses((status = 200, description = "Its rights.", body = Abilities)),
)]
pub(in crate::outputs::http) async fn token(Extension(grant): Extension<Grant>) -> Json<Abilities> {
    Json(grant.abilities())
}
