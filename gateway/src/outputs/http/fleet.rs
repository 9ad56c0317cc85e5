//! The fleet's figures, which the status, the metrics and the device list share.
//!
//! However many pages are open, the store is asked for them at most once a second.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::census::{Census, MAX_AGE};
use super::database::{Database, lock};
use super::problem::Problem;
use crate::store::{Caller, Delivery, Group, Log, Slice};
use crate::{Gateway, RefusedMessages, Result, RolloutInfo, Status};

pub(super) struct FleetCache {
    cached: Mutex<Option<(Instant, Arc<Fleet>)>>,
    census: Arc<std::sync::Mutex<Census>>,
    /// Those that were started. A reload does not change them.
    webhooks: Arc<[(String, String)]>,
}

impl FleetCache {
    pub(super) fn new(gateway: &Gateway) -> Self {
        Self {
            cached: Mutex::default(),
            census: Arc::default(),
            webhooks: webhooks(gateway).into(),
        }
    }

    pub(super) async fn get(&self, database: &Database) -> Result<Arc<Fleet>, Problem> {
        let mut cached = self.cached.lock().await;
        if let Some((_, fleet)) = cached.as_ref().filter(|(taken, _)| taken.elapsed() < MAX_AGE) {
            return Ok(fleet.clone());
        }
        let (census, webhooks) = (self.census.clone(), self.webhooks.clone());
        let read = move |gateway: &mut Gateway| {
            let census = lock(&census).slices(gateway)?;
            Fleet::read(gateway, census, &webhooks)
        };
        let fleet = Arc::new(database.run(Caller::default(), read).await?);
        *cached = Some((Instant::now(), fleet.clone()));
        Ok(fleet)
    }

    /// Keeps the census of a large fleet recent.
    pub(super) async fn keep_counting(&self, database: &Database) {
        loop {
            let (turn, census) = (self.cached.lock().await, self.census.clone());
            // A request that meets the same failure reports it.
            let step = move |gateway: &mut Gateway| Ok(lock(&census).advance(gateway).ok());
            let rest = database.run(Caller::default(), step).await;
            drop(turn);
            tokio::time::sleep(rest.ok().flatten().unwrap_or(MAX_AGE)).await;
        }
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
    pub(super) census: Vec<Arc<Slice>>,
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

impl Fleet {
    fn read(
        gateway: &mut Gateway,
        census: Vec<Arc<Slice>>,
        webhooks: &[(String, String)],
    ) -> Result<Self> {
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
        let (mut status, rollouts) =
            (gateway.status_of_store()?, gateway.store().rollouts_in(&census)?);
        census.iter().flat_map(|slice| &slice.groups).for_each(|group| status.count(group));
        let image_bytes = gateway.images()?.iter().map(|image| image.size).sum();
        Ok(Self {
            status: status.keep_commonest_firmware(),
            classes,
            census,
            backlogs,
            event_backlogs,
            deliveries,
            refused: gateway.refused_messages()?,
            rollouts,
            image_bytes,
        })
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.census.iter().flat_map(|slice| &slice.groups)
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
