//! A recent copy of the registry, which the status, the metrics and the device list share.
//!
//! However many pages are open, the store is asked for every device at most once a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::Mutex;

use super::database::Database;
use super::problem::Problem;
use crate::name::fold;
use crate::store::{Caller, Delivery, Log};
use crate::{DeviceInfo, Gateway, RefusedMessages, Result, RolloutInfo, Status, Suite, Tag};

const MAX_AGE: Duration = Duration::from_secs(1);

pub(super) struct FleetCache {
    cached: Mutex<Option<(Instant, Arc<Fleet>)>>,
    /// Those that were started. A reload does not change them.
    webhooks: Arc<[(String, String)]>,
}

impl FleetCache {
    pub(super) fn new(gateway: &Gateway) -> Self {
        Self { cached: Mutex::default(), webhooks: webhooks(gateway).into() }
    }

    pub(super) async fn get(&self, database: &Database) -> Result<Arc<Fleet>, Problem> {
        let mut cached = self.cached.lock().await;
        if let Some((_, fleet)) = cached.as_ref().filter(|(taken, _)| taken.elapsed() < MAX_AGE) {
            return Ok(fleet.clone());
        }
        let webhooks = self.webhooks.clone();
        let read = move |gateway: &mut Gateway| Fleet::read(gateway, &webhooks);
        let fleet = Arc::new(database.run(Caller::default(), read).await?);
        *cached = Some((Instant::now(), fleet.clone()));
        Ok(fleet)
    }

    /// After a change, so that its client sees it at once.
    pub(super) async fn forget(&self) {
        *self.cached.lock().await = None;
    }
}

pub(super) struct Fleet {
    /// Without the server's part.
    pub(super) status: Status,
    /// The classes that were configured at the start.
    pub(super) classes: Vec<String>,
    /// By folded name.
    pub(super) devices: Vec<DeviceInfo>,
    /// The readings that each output has yet to deliver.
    pub(super) backlogs: Vec<(String, u64)>,
    /// The events, likewise.
    pub(super) event_backlogs: Vec<(String, u64)>,
    pub(super) deliveries: Vec<Delivery>,
    pub(super) refused: Vec<RefusedMessages>,
    pub(super) rollouts: Vec<RolloutInfo>,
    /// The bytes in all firmware images.
    pub(super) image_bytes: u64,
}

/// Each device is in exactly one of these states.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Health {
    Ok,
    Overdue,
    NeverSeen,
    Revoked,
    Suspended,
}

impl Health {
    /// In the order declared.
    pub(super) const NAMES: [&str; 5] = ["ok", "overdue", "never_seen", "revoked", "suspended"];

    pub(super) fn of(device: &DeviceInfo) -> Self {
        match device {
            DeviceInfo { revoked: true, .. } => Self::Revoked,
            DeviceInfo { suspended: true, .. } => Self::Suspended,
            DeviceInfo { last_seen: None, .. } => Self::NeverSeen,
            DeviceInfo { overdue: true, .. } => Self::Overdue,
            _ => Self::Ok,
        }
    }
}

pub(super) struct Filter {
    pub(super) search: Option<String>,
    pub(super) class: Option<String>,
    pub(super) tags: Vec<Tag>,
    pub(super) suite: Option<Suite>,
    pub(super) health: Option<Health>,
    pub(super) clone_warning: Option<bool>,
}

impl Fleet {
    fn read(gateway: &mut Gateway, webhooks: &[(String, String)]) -> Result<Self> {
        let devices = gateway.devices()?;
        let classes = gateway.config().classes.keys().cloned().collect();
        let mut deliveries = gateway.store().deliveries()?;
        // What a webhook has left in the store would raise alarms for ever once it is removed.
        let is_served = |name: &str, log: &str| webhooks.contains(&(name.into(), log.into()));
        deliveries.retain(|it| is_served(&it.webhook, &it.log));
        let mut backlogs_of = |log: Log| -> Result<_> {
            let mut all = gateway.store().backlogs(log)?;
            all.retain(|(it, _)| {
                it.strip_prefix("webhook:").is_none_or(|it| is_served(it, &log.to_string()))
            });
            Ok(all)
        };
        let (backlogs, event_backlogs) = (backlogs_of(Log::Readings)?, backlogs_of(Log::Events)?);
        let (status, rollouts) = (gateway.status_of(&devices)?, gateway.rollouts()?);
        let image_bytes = gateway.images()?.iter().map(|image| image.size).sum();
        Ok(Self {
            status,
            classes,
            devices,
            backlogs,
            event_backlogs,
            deliveries,
            refused: gateway.refused_messages()?,
            rollouts,
            image_bytes,
        })
    }

    /// How many devices pass `filter`, and those of them that come after the name `after`.
    pub(super) fn find(&self, filter: &Filter, after: Option<&str>) -> (usize, Vec<&DeviceInfo>) {
        let search = filter.search.as_deref().map(|text| fold(text.trim()));
        let class = filter.class.as_deref().map(str::trim);
        let passes = |device: &&DeviceInfo| {
            class.is_none_or(|class| class.eq_ignore_ascii_case(&device.class))
                && device.has_tags(&filter.tags)
                && filter.suite.is_none_or(|suite| device.suite == Some(suite))
                && filter.health.is_none_or(|health| health == Health::of(device))
                && filter.clone_warning.is_none_or(|has| has == device.clone_warning.is_some())
                && search.as_ref().is_none_or(|search| mentions(device, search))
        };
        let mut found: Vec<_> = self.devices.iter().filter(passes).collect();
        let total = found.len();
        if let Some(after) = after.map(fold) {
            found.drain(..found.partition_point(|device| fold(&device.name) <= after));
        }
        (total, found)
    }
}

/// The name of each configured webhook, with each log that it takes.
fn webhooks(_gateway: &Gateway) -> Vec<(String, String)> {
    #[cfg(feature = "webhooks")]
    return (_gateway.config().webhooks.iter())
        .flat_map(|(name, settings)| {
            settings.logs().map(move |log| (name.clone(), log.to_string()))
        })
        .collect();
    #[cfg(not(feature = "webhooks"))]
    Vec::new()
}

fn mentions(device: &DeviceInfo, folded: &str) -> bool {
    let has = |text: &str| match text.is_ascii() {
        true => text.to_ascii_lowercase().contains(folded),
        false => fold(text).contains(folded),
    };
    has(&device.name) || device.firmware.as_deref().is_some_and(has)
}
