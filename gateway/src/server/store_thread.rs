//! The thread that does whatever may block: the store, the folder's files and retention.
//!
//! Jobs that arrive during one commit share the next, so a quiet gateway answers at once, and a
//! busy one flushes the disk seldom.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::Shared;
use super::service::Watchdog;
use super::stall::StallWatch;
use crate::core::{Change, Job, Policy, Report};
use crate::folder::{Seeds, ServerLock};
use crate::store::Pruned;
use crate::sys::Throttle;
use crate::{Config, Error, EventKind, Gateway, Result, Timestamp};

/// How often the operator's changes are looked for.
const WATCH_PERIOD: Duration = Duration::from_millis(100);
/// Once in that period the thread pauses, so that another process can get SQLite's write lock.
const PAUSE_FOR_WRITERS: Duration = Duration::from_millis(2);
/// Bounds how long one transaction keeps the first of its jobs waiting.
const JOBS_PER_COMMIT: usize = 4096;
/// Each job of a commit puts off the next by this much, so beyond 5,000 jobs a second commits grow
/// until they are `LONGEST_GATHERING` apart. Every commit rewrites pages that readings share, and
/// fewer of them cost less processor time and less of the disk's life.
const GATHERING_PER_JOB: Duration = Duration::from_micros(200);
const LONGEST_GATHERING: Duration = Duration::from_millis(50);
const TRIM_PERIOD: Duration = Duration::from_secs(1);
const PRUNE_PERIOD: Duration = Duration::from_secs(1);
/// Retention begins no further step once its turn has taken this long.
const LONGEST_PRUNING: Duration = Duration::from_millis(200);
/// Retention's clock is advanced at least this often.
const AGE_PERIOD: Duration = Duration::from_secs(60);
/// A nearly full disk may fail and recover many times, but is logged no more often than this.
const OUTAGE_LOG_PERIOD: Duration = Duration::from_secs(60);
const LOG_PERIOD: Duration = Duration::from_secs(600);

pub(super) enum Request {
    Jobs(Vec<Job>),
    /// The network task is alive, and has renewed the status.
    Heartbeat,
    Reload,
    Stop,
}

/// What the thread tells the core, which must see these in the order sent.
pub(super) enum Event {
    Reports(Vec<Report>),
    Changes(Vec<Change>),
    Policy(Policy),
}

type Outbox = UnboundedSender<Event>;

pub(super) struct StoreThread {
    // Fields are dropped in order, so the store is closed before the lock is released.
    gateway: Gateway,
    lock: Arc<Mutex<Option<ServerLock>>>,
    seeds: Seeds,
    inbox: mpsc::Receiver<Request>,
    shared: Arc<Shared>,
    pub(super) watchdog: Option<Watchdog>,
    /// When retention's clock was last advanced.
    aged_until: Instant,
    /// Why it could not be advanced then.
    age_failure: Option<String>,
    next_prune: Instant,
    /// The time that jobs have taken since retention last had a turn.
    spent_on_jobs: Duration,
    outage_logged: bool,
    log_throttles: LogThrottles,
}

/// A lasting fault is logged when it begins, and not at every retry.
#[derive(Default)]
struct LogThrottles {
    outage: Throttle,
    watch: Throttle,
    retention: Throttle,
    oversize: Throttle,
}

impl StoreThread {
    pub(super) fn new(
        gateway: Gateway,
        lock: Option<ServerLock>,
        seeds: Seeds,
        inbox: mpsc::Receiver<Request>,
        shared: Arc<Shared>,
    ) -> Self {
        let mut thread = Self {
            gateway,
            lock: Arc::new(Mutex::new(lock)),
            seeds,
            inbox,
            shared,
            watchdog: None,
            aged_until: Instant::now(),
            age_failure: None,
            next_prune: Instant::now(),
            spent_on_jobs: Duration::ZERO,
            outage_logged: false,
            log_throttles: LogThrottles::default(),
        };
        thread.report_outage();
        thread.publish_status();
        thread
    }

    pub(super) fn stall_watch(&self) -> Result<StallWatch> {
        StallWatch::start(self.shared.clone(), self.lock.clone())
    }

    pub(super) fn run(mut self, outbox: &Outbox, _stall_watch: StallWatch) {
        let (mut next_watch, mut next_trim) = (Instant::now(), Instant::now());
        loop {
            let wait = next_watch.min(self.next_prune).saturating_duration_since(Instant::now());
            let first = self.inbox.recv_timeout(wait).ok();
            if !self.serve(first, outbox) {
                break;
            }
            if self.next_prune <= Instant::now() {
                self.apply_retention();
            }
            if next_trim <= Instant::now() {
                // Whatever makes this fail also fails jobs, and is reported then.
                let _ = self.gateway.store().trim_log();
                next_trim = Instant::now() + TRIM_PERIOD;
            }
            if next_watch <= Instant::now() {
                next_watch = Instant::now() + WATCH_PERIOD;
                self.watch(outbox);
            }
        }
        // If this fails, the next start does it.
        let _ = self.gateway.store().settle();
        // If this fails, retention merely keeps readings a little longer.
        let _ = self.gateway.store().age(self.aged_until.elapsed());
    }

    /// Deals with the requests that are waiting. Returns whether to go on.
    fn serve(&mut self, first: Option<Request>, outbox: &Outbox) -> bool {
        let (mut jobs, mut go_on, mut next) = (Vec::new(), true, first);
        while let Some(request) = next {
            match request {
                Request::Jobs(more) => jobs.extend(more),
                Request::Heartbeat => self.heartbeat(),
                Request::Reload => self.reload(outbox),
                Request::Stop => go_on = false,
            }
            next = (jobs.len() < JOBS_PER_COMMIT).then(|| self.inbox.try_recv().ok()).flatten();
        }
        if !jobs.is_empty() {
            let started = Instant::now();
            let _ = outbox.send(Event::Reports(self.gateway.store().execute(&jobs)));
            self.spent_on_jobs += started.elapsed();
            self.report_outage();
            if go_on && jobs.len() < JOBS_PER_COMMIT {
                let gathering = LONGEST_GATHERING.min(GATHERING_PER_JOB * jobs.len() as u32);
                std::thread::sleep(gathering.saturating_sub(started.elapsed()));
            }
        }
        go_on
    }

    fn report_outage(&mut self) {
        let outage = self.gateway.store().outage();
        match outage {
            Some(cause)
                if !self.outage_logged && self.log_throttles.outage.allows(OUTAGE_LOG_PERIOD) =>
            {
                tracing::error!("{cause}. Meanwhile nodes keep their readings, unacknowledged");
                self.outage_logged = true;
            }
            None if self.outage_logged => {
                tracing::info!("the store works again");
                self.outage_logged = false;
            }
            _ => (),
        }
        self.shared.give_sign_of_life();
        self.shared.status().store_error = outage.map(str::to_owned);
    }

    fn heartbeat(&mut self) {
        self.publish_status();
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.feed();
        }
    }

    fn publish_status(&mut self) {
        let status = self.shared.status().clone();
        let mut lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(cause)) = lock.as_mut().map(|lock| lock.publish(&status)) {
            tracing::debug!(%cause, "cannot publish the status");
        }
    }

    /// Looks for an operator's changes, and suspends a shared store for as long as that fails. A
    /// store that has lost its files stays suspended.
    fn watch(&mut self, outbox: &Outbox) {
        let is_shared = self.gateway.database().is_some();
        if !is_shared {
            std::thread::sleep(PAUSE_FOR_WRITERS);
        }
        let failure = self.forward_changes(outbox).err();
        // Other gateways may have revoked a device or retired a key meanwhile, so no job may run. A
        // file of our own that cannot be read hides no such change.
        let is_lost = self.gateway.store().has_lost_its_files();
        let suspends = |cause: &&Error| {
            is_lost || is_shared && !matches!(cause, Error::Io { .. } | Error::BadFile { .. })
        };
        let suspension = failure.as_ref().filter(suspends);
        self.gateway.store().suspend(suspension);
        // A suspension is logged as an outage.
        if let (Some(cause), None) = (&failure, suspension)
            && self.log_throttles.watch.allows(LOG_PERIOD)
        {
            tracing::error!("cannot look for an operator's changes: {cause}");
        }
        self.report_outage();
    }

    /// Tells the core of the devices and keys that have changed.
    fn forward_changes(&mut self, outbox: &Outbox) -> Result<()> {
        // The store knows the time only from jobs, and a fleet that has fallen silent brings none.
        self.gateway.store().note_time(Timestamp::now());
        let changes = self.gateway.store().changes()?;
        if !changes.is_empty() {
            let _ = outbox.send(Event::Changes(changes));
        }
        let seeds = self.gateway.announce_seeds()?;
        if !seeds.is_same(&self.seeds) {
            let ids: Vec<_> = seeds.all().iter().map(|seed| seed.id).collect();
            tracing::info!(current = seeds.keyring.current(), serving = ?ids, "the keys have changed");
            self.seeds = seeds;
            self.send_policy(outbox);
        }
        Ok(())
    }

    fn send_policy(&self, outbox: &Outbox) {
        let _ = outbox.send(Event::Policy(self.gateway.config().policy(&self.seeds.keyring)));
    }

    fn reload(&mut self, outbox: &Outbox) {
        let Some(path) = self.gateway.folder().map(|folder| folder.config()) else { return };
        let old = self.gateway.config().clone();
        let result = Config::read(path).and_then(|config| self.gateway.set_config(config));
        match &result {
            Ok(warnings) => {
                self.send_policy(outbox);
                warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                let new = self.gateway.config().clone();
                for part in changes_that_need_a_restart(&old, &new) {
                    tracing::warn!("the change to {part} takes effect only after a restart");
                }
                if new != old {
                    let (data, now) = (serde_json::json!({}), Timestamp::now());
                    self.gateway.store().log_change(EventKind::ConfigReloaded, "", data, now);
                }
                *self.shared.config() = new;
                tracing::info!("configuration reloaded");
            }
            Err(cause) => tracing::error!("keeping the old configuration: {cause}"),
        }
        self.shared.status().config_error = result.err().map(|cause| cause.to_string());
    }

    fn apply_retention(&mut self) {
        let &Config { retention, events, .. } = self.gateway.config();
        let store = self.gateway.store();
        let now = Instant::now();
        self.next_prune = now + PRUNE_PERIOD;
        if store.check_in_use().is_err() {
            return;
        }
        let shortest_age = retention.max_age.unwrap_or(Duration::MAX).min(events.max_age);
        if now - self.aged_until >= AGE_PERIOD.min(shortest_age / 10) {
            let aged = store.age(now - std::mem::replace(&mut self.aged_until, now));
            self.age_failure = aged.err().map(|cause| cause.to_string());
        }
        let mut failure = retention.max_age.and(self.age_failure.clone());
        // It gets as much time as the jobs have had, or large commits would outrun it.
        let turn = std::mem::take(&mut self.spent_on_jobs).min(LONGEST_PRUNING);
        let mut pruned = store.prune(&retention);
        while matches!(pruned, Ok(Pruned::Some(_))) && now.elapsed() < turn {
            pruned = store.prune(&retention);
        }
        match pruned {
            Ok(Pruned::Some(readings)) => {
                tracing::debug!(readings, "deleted old readings");
                // Resting for as long as the step took leaves at least half of the time to jobs.
                self.next_prune = Instant::now() + now.elapsed();
            }
            Ok(Pruned::Stuck) if self.log_throttles.oversize.allows(LOG_PERIOD) => {
                tracing::warn!("the store exceeds `max_size` with only the newest readings left");
            }
            Err(cause) => failure = Some(cause.to_string()),
            _ => (),
        }
        match store.drop_orphaned_retractions().and_then(|()| store.prune_events(&events)) {
            Ok(true) => self.next_prune = Instant::now() + now.elapsed(),
            Ok(false) => (),
            Err(cause) => failure = failure.or(Some(cause.to_string())),
        }
        self.report_retention(failure);
    }

    fn report_retention(&mut self, failure: Option<String>) {
        // An outage is reported as such.
        let failure = failure.filter(|_| self.gateway.store().outage().is_none());
        if let Some(cause) = &failure
            && self.log_throttles.retention.allows(LOG_PERIOD)
        {
            tracing::error!("retention has stopped, so the disk may fill: {cause}");
        }
        self.shared.status().retention_error = failure;
    }
}

fn changes_that_need_a_restart(old: &Config, new: &Config) -> impl Iterator<Item = &'static str> {
    let parts = [
        ("`listen`", old.listen != new.listen),
        ("`database`", old.database != new.database),
        #[cfg(feature = "http")]
        ("[http]", old.http != new.http),
        #[cfg(feature = "mqtt")]
        ("[mqtt]", old.mqtt != new.mqtt),
        #[cfg(feature = "webhooks")]
        ("[webhooks]", old.webhooks != new.webhooks),
    ];
    parts.into_iter().filter_map(|(part, has_changed)| has_changed.then_some(part))
}
