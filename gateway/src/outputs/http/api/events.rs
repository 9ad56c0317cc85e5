//! The event log.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Answer, Client, Limit, Order, Parameters};
use crate::{EventKind, EventPage, EventQuery, Tag};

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
    /// Only those of this kind. If it is repeated, any may match.
    #[serde(default)]
    kind: Vec<EventKind>,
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

/// What has happened, and what operators have done
#[utoipa::path(
    get, path = "/api/v1/events", operation_id = "listEvents",
    params(ListParameters),
    responses((status = 200, description = "One page.", body = EventPage), (status = 404)),
)]
pub(in crate::outputs::http) async fn list(
    client: Client,
    Parameters(parameters): Parameters<ListParameters>,
) -> Answer<EventPage> {
    let ListParameters { device, tag: tags, kind: kinds, after, limit, order } = parameters;
    let (limit, newest_first) = (limit.0, order == Order::Newest);
    let query = EventQuery { device, tags, kinds, after, limit, newest_first };
    client.run(move |gateway| gateway.events(&query)).await.map(Json)
}
