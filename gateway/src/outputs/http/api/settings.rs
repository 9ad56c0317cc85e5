//! Settings: the rules, and what each device has made of them.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::{Answer, Body, Client, Limit, Parameters, Problem, Segment};
use crate::{SettingPage, SettingQuery, SettingRule, SettingState, Tag, Target, Value};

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
    /// Only this setting.
    key: Option<String>,
    /// Only those in this state.
    #[param(inline)]
    state: Option<SettingState>,
    /// The last page's `cursor`.
    after: Option<String>,
    /// The most devices in a page.
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
}

/// Each device's settings, and what has become of them
#[utoipa::path(
    get, path = "/api/v1/settings", operation_id = "listSettings",
    params(ListParameters),
    responses(
        (status = 200, description = "One page, by device and key.", body = SettingPage),
        (status = 404),
    ),
)]
pub(in crate::outputs::http) async fn list(
    client: Client,
    Parameters(parameters): Parameters<ListParameters>,
) -> Answer<SettingPage> {
    let ListParameters { device, tag: tags, key, state, after, limit } = parameters;
    let query = SettingQuery { device, tags, key, state, after, limit: limit.0 };
    client.run(move |gateway| gateway.settings(&query)).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct RuleList {
    rules: Vec<SettingRule>,
}

/// The values as they were set
///
/// They are in order of their keys, and then from the one that loses to the one that wins.
#[utoipa::path(
    get, path = "/api/v1/setting-rules", operation_id = "listSettingRules",
    responses((status = 200, description = "All of them.", body = RuleList)),
)]
pub(in crate::outputs::http) async fn rules(client: Client) -> Answer<RuleList> {
    Ok(Json(RuleList { rules: client.run(|gateway| gateway.setting_rules()).await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::outputs::http) struct TargetParameters {
    /// For this device.
    device: Option<String>,
    /// For the devices that have this tag, now or later.
    #[param(inline)]
    tag: Option<Tag>,
    /// For every device. Exactly one of the three must be given.
    #[serde(default)]
    all: bool,
}

impl TargetParameters {
    fn check(self) -> Result<Target, Problem> {
        match self {
            Self { device: Some(name), tag: None, all: false } => Ok(Target::Device(name)),
            Self { device: None, tag: Some(tag), all: false } => Ok(Target::Tag(tag)),
            Self { device: None, tag: None, all: true } => Ok(Target::All),
            _ => Err(Problem::invalid("give exactly one of `device`, `tag` and `all=true`")),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct NewValue {
    #[schema(schema_with = Value::schema)]
    #[schema(value_type = crate::info::Scalar)]
    value: serde_json::Value,
}

/// Set a value for a device, a tag or all
///
/// A device's own wins over a tag's, and that over the one for all. Of two tags, the one whose value
/// was set last wins.
#[utoipa::path(
    put, path = "/api/v1/setting-rules/{key}", operation_id = "setSetting",
    params(("key" = String, Path, description = "The setting."), TargetParameters),
    request_body = NewValue,
    responses((status = 200, description = "It is stored.", body = SettingRule), (status = 404)),
)]
pub(in crate::outputs::http) async fn set(
    client: Client,
    Segment(key): Segment<String>,
    Parameters(target): Parameters<TargetParameters>,
    Body(NewValue { value }): Body<NewValue>,
) -> Answer<SettingRule> {
    let value = Value::from_json(value);
    let value = value.ok_or(Problem::invalid("a value is a 64-bit number, a boolean or text"))?;
    let rule = SettingRule { key, value, device: target.device.clone(), tag: target.tag.clone() };
    let target = target.check()?;
    client
        .change(move |it| it.set_setting(&target, &rule.key, &rule.value).map(|()| rule))
        .await
        .map(Json)
}

#[derive(Serialize, ToSchema)]
pub(in crate::outputs::http) struct Unset {
    /// Whether a value had been set for this very target.
    removed: bool,
}

/// Take back the value that was set for a device, a tag or all
#[utoipa::path(
    delete, path = "/api/v1/setting-rules/{key}", operation_id = "unsetSetting",
    params(("key" = String, Path, description = "The setting."), TargetParameters),
    responses((status = 200, description = "There is none now.", body = Unset), (status = 404)),
)]
pub(in crate::outputs::http) async fn unset(
    client: Client,
    Segment(key): Segment<String>,
    Parameters(target): Parameters<TargetParameters>,
) -> Answer<Unset> {
    let target = target.check()?;
    Ok(Json(Unset { removed: client.change(move |it| it.unset_setting(&target, &key)).await? }))
}
