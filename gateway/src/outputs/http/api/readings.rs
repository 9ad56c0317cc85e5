//! Stored readings, as they are or thinned.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, Client, Limit, Order, Parameters, Segment, UpTo, time};
use crate::outputs::http::series::{Summary, summarise};
use crate::{ReadingQuery, StoredReading, Tag, Timestamp};

type Points = UpTo<2000, 300>;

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
    /// Only readings with this name.
    name: Option<String>,
    /// Measured at or after this time. Arrival stands in for an unknown time.
    #[serde(default, deserialize_with = "time")]
    #[param(inline)]
    since: Option<Timestamp>,
    /// Measured before this time.
    #[serde(default, deserialize_with = "time")]
    #[param(inline)]
    until: Option<Timestamp>,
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
pub(in crate::outputs::http) struct ReadingPage {
    readings: Vec<StoredReading>,
    /// The next request's `after`. Oldest first, the last page's finds the readings that arrive later.
    cursor: u64,
    /// Whether to ask for another page at once.
    more: bool,
}

/// Stored readings
#[utoipa::path(
    get, path = "/api/v1/readings", operation_id = "listReadings",
    params(ListParameters),
    responses((status = 200, description = "One page.", body = ReadingPage), (status = 404)),
)]
pub(in crate::outputs::http) async fn list(
    client: Client,
    Parameters(parameters): Parameters<ListParameters>,
) -> Answer<ReadingPage> {
    let ListParameters { device, tag: tags, name, since, until, after, limit, order } = parameters;
    let (limit, newest_first) = (limit.0, order == Order::Newest);
    let query = ReadingQuery { device, tags, name, since, until, after, limit, newest_first };
    let page = client.run(move |gateway| gateway.readings(&query)).await?;
    Ok(Json(ReadingPage { readings: page.readings, cursor: page.cursor, more: page.more }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct SeriesParameters {
    /// Measured at or after this time. Arrival stands in for an unknown time.
    #[serde(default, deserialize_with = "time")]
    #[param(inline)]
    since: Option<Timestamp>,
    /// Measured before this time.
    #[serde(default, deserialize_with = "time")]
    #[param(inline)]
    until: Option<Timestamp>,
    /// The most points in a series.
    #[serde(default)]
    #[param(inline)]
    points: Points,
}

/// A device's readings, thinned for plotting
#[utoipa::path(
    get, path = "/api/v1/devices/{name}/series", operation_id = "getSeries",
    params(("name" = String, Path, description = "The device's name, in any case."), SeriesParameters),
    responses(
        (status = 200, description = "One series for each name and unit.", body = Summary),
        (status = 404),
    ),
)]
pub(in crate::outputs::http) async fn series(
    client: Client,
    Segment(name): Segment<String>,
    Parameters(SeriesParameters { since, until, points }): Parameters<SeriesParameters>,
) -> Answer<Summary> {
    let millis = since.map_or(i64::MIN, Timestamp::unix_millis)
        ..until.map_or(i64::MAX, Timestamp::unix_millis);
    let patience = client.context.limits.request_time / 2;
    client.run(move |it| summarise(it, name, millis, points.0, patience)).await.map(Json)
}
