//! Events and readings as signed HTTP requests, in the convention of Standard Webhooks.
//!
//! Each receiver follows the store with cursors of its own, so one that is slow or dead delays
//! nobody else, and nothing is queued for it.

mod feed;
mod request;

use std::path::Path;

use futures_util::future::join_all;

use self::feed::Feed;
use super::delivery::{Retries, SharedStore, Stop, Worker, lead, unless_stopped};
pub use crate::config::WebhookConfig;
use crate::store::{Log, Role};
use crate::{Gateway, Result};

/// The webhooks at work. Dropping this stops them, and waits until their places are saved.
#[derive(Debug)]
pub struct Webhooks {
    _worker: Worker,
}

impl Webhooks {
    /// Starts delivering to the webhooks in `gateway`'s configuration, if it has any. On SQLite only
    /// one may run at a time. On PostgreSQL one does the work, and the others stand by.
    ///
    /// A malformed file is an error. A missing one, or a receiver that fails, is not: it is logged,
    /// and tried again for ever.
    pub fn start(gateway: &Gateway) -> Result<Option<Self>> {
        let dir = gateway.folder().map_or(Path::new(""), |folder| &folder.0);
        let mut feeds = Vec::new();
        for (name, settings) in &gateway.config().webhooks {
            settings.check_files(dir)?;
            feeds.extend(settings.logs().map(|log| Feed::new(name, settings, dir, log)));
        }
        if feeds.is_empty() {
            return Ok(None);
        }
        let mut gateway = gateway.try_clone()?;
        for feed in &feeds {
            // Before retention can run. If it fails, the feed logs that and tries again.
            let _ = feed::open_cursor(&mut gateway, &feed.cursor(), feed.log);
        }
        let store = SharedStore::new(gateway);
        let work = async move |stop| run(&mut feeds, &store, &stop).await;
        Ok(Some(Self { _worker: Worker::start("fyber-webhooks", work)? }))
    }
}

impl WebhookConfig {
    pub(super) fn logs(&self) -> impl Iterator<Item = Log> + use<> {
        let logs = [(self.events, Log::Events), (self.readings, Log::Readings)];
        logs.into_iter().filter_map(|(is_wanted, log)| is_wanted.then_some(log))
    }
}

async fn run(feeds: &mut [Feed], store: &SharedStore, stop: &Stop) {
    let (role, mut retries) = ((Role::Webhooks, "webhooks"), Retries::default());
    while unless_stopped(stop, lead::take(store, role, &mut retries, |_| Ok(()))).await.is_some() {
        let deliveries = join_all(feeds.iter_mut().map(|feed| feed.follow(store)));
        tokio::select! {
            _ = unless_stopped(stop, deliveries) => (),
            cause = lead::keep(store), if store.is_shared => {
                tracing::warn!("webhooks: no longer delivering, since {cause}");
            }
        }
        for feed in feeds.iter_mut() {
            feed.end_term(store).await;
        }
        lead::resign(store).await;
        unless_stopped(stop, lead::give_way()).await;
    }
}
