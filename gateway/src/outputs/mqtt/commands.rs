//! Commands from the broker, and what becomes of every command.

use std::time::Duration;

use rumqttc::Publish;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::broker::{Broker, Fault, Message};
use super::{Retries, SharedStore};
use crate::config::mqtt::Prefix;
use crate::manage::check_idempotency_key;
use crate::{CommandInfo, DEFAULT_COMMAND_EXPIRY, Error, Result, Timestamp};

/// Messages that may wait for the store, and refusals that may wait for the broker.
pub(super) const MAX_WAITING: usize = 10_000;
const PAGE: usize = 256;
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// Strict, so that a misspelt expiry does not leave a command live for a week.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    command: String,
    expires_seconds: Option<u64>,
    idempotency_key: Option<String>,
}

impl Request {
    /// Reads a JSON object, or takes any other text for the command itself.
    fn parse(payload: &[u8]) -> Result<Self> {
        let text =
            str::from_utf8(payload).map_err(|_| Error::refused("a command must be UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        if !text.trim_start().starts_with('{') {
            return Ok(Self {
                command: text.to_owned(),
                expires_seconds: None,
                idempotency_key: None,
            });
        }
        let request: Self = serde_json::from_str(text).map_err(|cause| {
            Error::refused(format!(r#"{cause}; write {{"command":"TEXT","expires_seconds":60}}"#))
        })?;
        request.idempotency_key.as_deref().map(check_idempotency_key).transpose()?;
        Ok(request)
    }
}

/// A request's command, expiry and idempotency key. For the repository's fuzz targets only.
#[doc(hidden)]
pub fn parse_command(payload: &[u8]) -> Result<(String, Option<u64>, Option<String>)> {
    Request::parse(payload).map(|it| (it.command, it.expires_seconds, it.idempotency_key))
}

#[derive(Serialize)]
struct Progress {
    #[serde(flatten)]
    command: CommandInfo,
    idempotency_key: Option<String>,
}

#[derive(Serialize)]
struct Refusal<'a> {
    device: &'a str,
    state: &'static str,
    error: String,
    idempotency_key: Option<String>,
}

/// Queues the commands that have arrived. It goes on without a broker, so that none is kept
/// waiting past its expiry.
pub(super) async fn take(
    mut inbox: mpsc::Receiver<Publish>,
    refusals: mpsc::Sender<Message>,
    store: &SharedStore,
    prefix: &Prefix,
) {
    let mut retries = Retries::default();
    while let Some(message) = inbox.recv().await {
        let Some(device) = prefix.commanded_device(&message.topic) else { continue };
        // This is how a retained message is cleared.
        if message.payload.is_empty() {
            continue;
        }
        let request = Request::parse(&message.payload);
        let idempotency_key = request.as_ref().ok().and_then(|it| it.idempotency_key.clone());
        let outcome = async { queue(request?, &message, device.clone(), store).await };
        let outcome = outcome.await;
        if let Err(cause @ Error::InDoubt { .. }) = outcome {
            // Its result will be published if it was queued, so a refusal could be untrue.
            retries.report(format_args!("MQTT: a command for {device:?} is in doubt: {cause}"));
        } else if let Err(cause) = outcome {
            let error = cause.to_string();
            retries.report(format_args!("MQTT: refused a command for {device:?}: {error:?}"));
            let refusal = Refusal { device: &device, state: "refused", error, idempotency_key };
            // Past the limit, the sender sees only that its command was not accepted.
            let _ = refusals.try_send(Message::json(prefix.results(&device), &refusal));
        }
    }
}

async fn queue(
    request: Request,
    message: &Publish,
    device: String,
    store: &SharedStore,
) -> Result<()> {
    if message.retain {
        return Err(Error::refused("a retained command is ignored; publish it without retain"));
    }
    let message_expiry = message.properties.as_ref().and_then(|it| it.message_expiry_interval);
    let seconds = request.expires_seconds.or(message_expiry.map(u64::from));
    let expiry = seconds.map_or(DEFAULT_COMMAND_EXPIRY, Duration::from_secs);
    let Request { command, idempotency_key: key, .. } = request;
    let queued = store.call(move |gateway| {
        gateway.send_command_once(&device, command.as_bytes(), expiry, key.as_deref())
    });
    queued.await.map(drop)
}

/// Publishes the commands whose state has changed, from whichever source they came.
pub(super) async fn publish_progress(
    broker: &Broker,
    store: &SharedStore,
    prefix: &Prefix,
) -> Result<Duration, Fault> {
    let changed =
        store.call(|gateway| gateway.store().unpublished_commands(Timestamp::now(), PAGE));
    let (mut states, mut messages) = (Vec::new(), Vec::new());
    for (command, idempotency_key) in changed.await? {
        states.push((command.id, command.state));
        let topic = prefix.results(&command.device);
        messages.push(Message::json(topic, &Progress { command, idempotency_key }));
    }
    let mut accepted = Vec::new();
    let outcome = broker.deliver_counting(&messages, |index| accepted.push(states[index])).await;
    if !accepted.is_empty() {
        store.call(move |gateway| gateway.store().mark_published(&accepted)).await?;
    }
    outcome.map(|()| if messages.len() < PAGE { POLL_PERIOD } else { Duration::ZERO })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_an_object_or_the_command_itself() {
        let request = |command: &str, expires_seconds| Request {
            command: command.to_owned(),
            expires_seconds,
            idempotency_key: None,
        };
        for (payload, expected) in [
            (" valve open\n", request(" valve open\n", None)),
            ("[1]", request("[1]", None)),
            ("\u{feff} {\"command\":\"{}\",\"expires_seconds\":5}\r\n", request("{}", Some(5))),
        ] {
            assert_eq!(Request::parse(payload.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn a_doubtful_request_is_refused() {
        for (payload, cause) in [
            (&br#"{"command":"a","expires":5}"#[..], "unknown field `expires`"),
            (br#"{"command":"a","expires_seconds":-1}"#, "invalid value"),
            (br#"{"command":"a","idempotency_key":""}"#, "1 to 128 bytes"),
            (br#"{"command":"a""#, "EOF"),
            (b"\xff", "UTF-8"),
        ] {
            let error = Request::parse(payload).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
