//! Which of several gateways delivers.
//!
//! The lead is a lock that belongs to an output's connection to the database, and so ends when
//! the gateway dies, freezes or is cut off. Its commands and cursors go through that same
//! connection, so a gateway that has lost the lead can queue and save nothing, even before it
//! knows.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use super::{Retries, SharedStore};
use crate::store::Role;
use crate::{Error, Gateway, Result};

const PERIOD: Duration = Duration::from_millis(500);

/// Waits for the lead, and returns what `load` then finds of where the last leader stopped.
pub(in crate::outputs) async fn take<T: Send + 'static>(
    store: &SharedStore,
    (role, output): (Role, &str),
    retries: &mut Retries,
    load: impl Fn(&mut Gateway) -> Result<T> + Clone + Send + 'static,
) -> T {
    let mut has_waited = false;
    loop {
        let load = load.clone();
        let attempt = store.call(move |gateway| match gateway.store().lead(role)? {
            true => load(gateway).map(Some).inspect_err(|_| gateway.store().resign()),
            false => Ok(None),
        });
        match attempt.await {
            Ok(Some(places)) => return places,
            Ok(None) if std::mem::replace(&mut has_waited, true) => (),
            Ok(None) => {
                tracing::info!("{output}: another gateway is publishing; this one stands by")
            }
            Err(cause) => retries.report(format_args!("{output}: cannot publish yet: {cause}")),
        }
        sleep(PERIOD).await;
    }
}

/// Shows the database that this gateway is alive, and returns why it no longer leads.
pub(in crate::outputs) async fn keep(store: &SharedStore) -> Error {
    loop {
        sleep(PERIOD).await;
        if let Err(cause) = check(store).await {
            return cause;
        }
    }
}

/// Fails if this gateway no longer leads. Any call to the store would show that.
pub(in crate::outputs) async fn check(store: &SharedStore) -> Result<()> {
    store.call(|gateway| gateway.cursor("")).await.map(drop)
}

pub(in crate::outputs) async fn resign(store: &SharedStore) {
    let term = store.term.clone();
    let resign = store.call(move |gateway| {
        term.fetch_add(1, Ordering::SeqCst);
        gateway.store().resign();
        Ok(())
    });
    let _ = resign.await;
}

/// Waits long enough for a gateway that stands by to take over.
pub(in crate::outputs) async fn give_way() {
    sleep(2 * PERIOD).await;
}
