//! The API's routes for firmware images and their rollouts.

use axum::Json;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::State;
use super::api::{Answer, Limit, Parameters, Segment};
use crate::name::fold;
use crate::{ImageInfo, RolloutInfo, UpdateInfo, UpdateState};

#[derive(Serialize)]
pub(super) struct ImageList {
    images: Vec<ImageInfo>,
}

pub(super) async fn images(context: State) -> Answer<ImageList> {
    Ok(Json(ImageList { images: context.database.run(|gateway| gateway.images()).await? }))
}

#[derive(Serialize)]
pub(super) struct RolloutList {
    rollouts: Vec<RolloutInfo>,
}

pub(super) async fn rollouts(context: State) -> Answer<RolloutList> {
    let fleet = context.fleet.get(&context.database).await?;
    Ok(Json(RolloutList { rollouts: fleet.rollouts.clone() }))
}

pub(super) async fn rollout(context: State, version: Segment<String>) -> Answer<RolloutInfo> {
    let version = version?.0;
    context.database.run(move |gateway| gateway.rollout(&version)).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UpdateParameters {
    version: Option<String>,
    device: Option<String>,
    #[serde(default, deserialize_with = "state")]
    state: Option<UpdateState>,
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize)]
pub(super) struct UpdatePage {
    updates: Vec<UpdateInfo>,
    total: usize,
    cursor: Option<String>,
    more: bool,
}

pub(super) async fn updates(
    context: State,
    parameters: Parameters<UpdateParameters>,
) -> Answer<UpdatePage> {
    let UpdateParameters { version, device, state, after, limit } = parameters?.0;
    let read = move |gateway: &mut crate::Gateway| {
        let device = device.map(|name| gateway.device(&name)).transpose()?;
        let mut updates = gateway.updates(version.as_deref())?;
        updates.retain(|update| {
            state.is_none_or(|state| state == update.state)
                && device.as_ref().is_none_or(|device| device.info.name == update.device)
        });
        Ok(updates)
    };
    let mut updates = context.database.run(read).await?;
    let total = updates.len();
    if let Some(after) = after.as_deref().map(fold) {
        updates.drain(..updates.partition_point(|update| fold(&update.device) <= after));
    }
    let more = updates.len() > limit.0;
    updates.truncate(limit.0);
    let cursor = updates.last().map(|update| update.device.clone()).or(after);
    Ok(Json(UpdatePage { updates, total, cursor, more }))
}

fn state<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<UpdateState>, D::Error> {
    let state = UpdateState::named(&String::deserialize(deserializer)?);
    state.map(Some).ok_or_else(|| D::Error::custom("expected a state, such as waiting or failed"))
}
