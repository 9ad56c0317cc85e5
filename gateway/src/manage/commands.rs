//! Commands, for one device or for many.

use std::time::Duration;

use fyber_proto::{CommandId, MAX_COMMAND};

use super::Gateway;
use super::steps::{in_steps, run_again};
use crate::store::{Found, Order};
use crate::{BatchInfo, CommandInfo, CommandQuery, Error, Result, SentBatch};

/// How long a command waits for its node unless told otherwise.
pub const DEFAULT_COMMAND_EXPIRY: Duration = Duration::from_secs(7 * 86_400);
const MAX_COMMAND_EXPIRY: Duration = Duration::from_secs(3660 * 86_400);
const MAX_KEY: usize = 128;

impl Gateway {
    /// Queues a command, which runs at most once, and only if it reaches the node in time.
    pub fn send_command(
        &mut self,
        device: &str,
        payload: &[u8],
        expires_in: Duration,
    ) -> Result<CommandInfo> {
        self.send_command_once(device, payload, expires_in, None)
    }

    /// [`send_command`](Self::send_command), for a sender that may have to ask twice. If the device
    /// has had a command with this idempotency `key`, it returns that one instead.
    pub fn send_command_once(
        &mut self,
        device: &str,
        payload: &[u8],
        expires_in: Duration,
        key: Option<&str>,
    ) -> Result<CommandInfo> {
        let order = self.order(payload, expires_in, key)?;
        self.store.queue_command(device, order, self.now())
    }

    /// The same for a command that has `waited` elsewhere. It may be stored as expired.
    #[cfg(feature = "mqtt")]
    pub(crate) fn send_delayed_command(
        &mut self,
        device: &str,
        payload: &[u8],
        (expires_in, waited): (Duration, Duration),
        key: Option<&str>,
    ) -> Result<CommandInfo> {
        let order = self.order(payload, expires_in, key)?;
        let order = Order { lifetime: expires_in.saturating_sub(waited), ..order };
        self.store.queue_command(device, order, self.now())
    }

    /// Queues a command for each of `names`. An interruption may leave it queued for some of over
    /// 256. With the same `key`, calling it again queues it only for the rest, in the same batch.
    pub fn send_batch(
        &mut self,
        names: &[impl AsRef<str>],
        payload: &[u8],
        expires_in: Duration,
        key: Option<&str>,
    ) -> Result<SentBatch> {
        let (order, now) = (self.order(payload, expires_in, key)?, self.now());
        let found = self.find(names, false)?;
        let (mut batch, mut skipped) = (self.store.earlier_batch(&found, order)?, Vec::new());
        let advice = |next: &Found| match key {
            Some(_) => run_again(next),
            None => "`fyber command list` shows which have it".to_owned(),
        };
        in_steps(&found, advice, |some| {
            let full = self.store.queue_batch(&mut batch, &Found::names(some), order, now)?;
            skipped.extend(full);
            Ok(())
        })?;
        let full =
            || Error::refused("each device has as many commands pending as it may; cancel some");
        Ok(SentBatch { info: self.batch(batch.ok_or_else(full)?)?, skipped })
    }

    fn order<'a>(
        &mut self,
        payload: &'a [u8],
        lifetime: Duration,
        key: Option<&'a str>,
    ) -> Result<Order<'a>> {
        if !(1..=MAX_COMMAND).contains(&payload.len()) {
            let length = payload.len();
            let cause = format!("a command must have 1 to {MAX_COMMAND} bytes, not {length}");
            return Err(Error::refused(cause));
        }
        if !(Duration::from_secs(1)..=MAX_COMMAND_EXPIRY).contains(&lifetime) {
            return Err(Error::refused("a command must expire in one second to ten years"));
        }
        key.map(check_idempotency_key).transpose()?;
        let random = self.random_secret()?;
        let wire_id = CommandId(std::array::from_fn(|i| random.expose()[i]));
        Ok(Order { wire_id, payload, lifetime, key })
    }

    /// The commands of one device or of all, oldest first.
    pub fn commands(&self, device: Option<&str>) -> Result<Vec<CommandInfo>> {
        self.find_commands(&CommandQuery {
            device: device.map(str::to_owned),
            ..Default::default()
        })
    }

    /// The commands that match `query`.
    pub fn find_commands(&self, query: &CommandQuery) -> Result<Vec<CommandInfo>> {
        self.store.commands(query, self.now())
    }

    /// One command.
    pub fn command(&self, id: u64) -> Result<CommandInfo> {
        self.store.command(id, self.now())
    }

    /// Withdraws a command that has not been sent.
    pub fn cancel_command(&mut self, id: u64) -> Result<CommandInfo> {
        self.store.cancel_command(id, self.now())
    }

    /// How a batch has gone so far.
    pub fn batch(&self, id: u64) -> Result<BatchInfo> {
        self.store.batch(id, self.now())
    }

    /// Withdraws those commands of a batch that have not been sent.
    pub fn cancel_batch(&mut self, id: u64) -> Result<BatchInfo> {
        let (waiting, now) = (self.store.waiting_in(id)?, self.now());
        in_steps(&waiting, run_again, |some| self.store.cancel_waiting(some, now))?;
        self.batch(id)
    }
}

/// The bytes of a request that has either `command` or `command_hex`.
#[cfg(any(feature = "http", feature = "mqtt"))]
pub(crate) fn text_or_hex(text: Option<String>, digits: Option<String>) -> Result<Vec<u8>> {
    match (text, digits) {
        (Some(text), None) => Ok(text.into_bytes()),
        (None, Some(digits)) => hex::decode(digits)
            .map_err(|_| Error::refused("`command_hex` must be pairs of hexadecimal digits")),
        (None, None) => Err(Error::refused("missing field `command`, or `command_hex` for bytes")),
        (Some(_), Some(_)) => Err(Error::refused("give either `command` or `command_hex`")),
    }
}

pub(crate) fn check_idempotency_key(key: &str) -> Result<()> {
    let cause = || Error::refused(format!("an idempotency key has 1 to {MAX_KEY} bytes"));
    (1..=MAX_KEY).contains(&key.len()).then_some(()).ok_or_else(cause)
}
