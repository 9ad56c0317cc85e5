//! Commands from the broker, and what becomes of every command.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::broker::{Broker, Fault, Message, Refusal};
use super::inbox::{Inbox, Letter};
use super::refused::Refused;
use super::{Retries, SharedStore, feed};
use crate::config::mqtt::Prefix;
use crate::manage::{check_idempotency_key, text_or_hex};
use crate::outputs::delivery::lead;
use crate::store::Feed;
use crate::{DEFAULT_COMMAND_EXPIRY, Error, Result, Timestamp};

const PAGE: usize = 256;
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Our acknowledgement of a command may not have reached the broker for this long before we left.
const ACKNOWLEDGING_MILLIS: i64 = 30_000;

/// Strict, so that a misspelt expiry does not leave a command live for a week.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    command: Option<String>,
    command_hex: Option<String>,
    expires_seconds: Option<u64>,
    idempotency_key: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Request {
    command: Vec<u8>,
    expires_seconds: Option<u64>,
    idempotency_key: Option<String>,
}

impl Request {
    /// Reads a JSON object, or takes anything else for the command itself.
    fn parse(payload: &[u8]) -> Result<Self> {
        let text = str::from_utf8(payload).ok().map(|text| text.trim_start_matches('\u{feff}'));
        let Some(json) = text.filter(|text| text.trim_start().starts_with('{')) else {
            if payload.trim_ascii_start().starts_with(b"{\"") {
                return Err(Error::refused("a request in JSON must be UTF-8"));
            }
            let command = text.map_or(payload, str::as_bytes).to_vec();
            return Ok(Self { command, expires_seconds: None, idempotency_key: None });
        };
        let Fields { command, command_hex, expires_seconds, idempotency_key } =
            serde_json::from_str(json).map_err(|cause| {
                Error::refused(format!(
                    r#"{cause}; write {{"command":"TEXT","expires_seconds":60}}"#
                ))
            })?;
        idempotency_key.as_deref().map(check_idempotency_key).transpose()?;
        Ok(Self { command: text_or_hex(command, command_hex)?, expires_seconds, idempotency_key })
    }
}

/// A request's command, expiry and idempotency key. For the repository's fuzz targets only.
#[doc(hidden)]
pub fn parse_command(payload: &[u8]) -> Result<(Vec<u8>, Option<u64>, Option<String>)> {
    Request::parse(payload).map(|it| (it.command, it.expires_seconds, it.idempotency_key))
}

#[derive(Serialize)]
struct Rejection<'a> {
    device: &'a str,
    state: &'static str,
    error: String,
    idempotency_key: Option<String>,
}

/// Queues the commands that have arrived. It goes on without a broker, so that none is kept
/// waiting past its expiry. It returns if this gateway no longer leads, and leaves the rest at the
/// broker for the next.
pub(super) async fn take(
    (inbox, mut letters): (&Inbox, mpsc::Receiver<Letter>),
    rejections: mpsc::Sender<Message>,
    store: &SharedStore,
    prefix: &Prefix,
) -> Option<Error> {
    let mut retries = Retries::default();
    while let Some(letter) = letters.recv().await {
        let Letter { message, .. } = &letter;
        // An empty one is how a retained message is cleared.
        let Some(device) =
            prefix.commanded_device(&message.topic).filter(|_| !message.payload.is_empty())
        else {
            inbox.settle(letter);
            continue;
        };
        let request = Request::parse(&message.payload);
        let idempotency_key = request.as_ref().ok().and_then(|it| it.idempotency_key.clone());
        let outcome = async { queue(request?, &letter, device.clone(), store).await };
        if let Err(cause) = outcome.await {
            if store.is_shared
                && let Err(cause) = lead::check(store).await
            {
                return Some(cause);
            }
            let error = cause.to_string();
            retries.report(format_args!("MQTT: refused a command for {device:?}: {error:?}"));
            let rejection = Rejection { device: &device, state: "refused", error, idempotency_key };
            // Past the limit, the sender sees only that its command was not accepted.
            let _ = rejections.try_send(Message::json(prefix.results(&device), &rejection));
        }
        inbox.settle(letter);
    }
    None
}

async fn queue(
    request: Request,
    letter: &Letter,
    device: String,
    store: &SharedStore,
) -> Result<()> {
    let Letter { message, absence, .. } = letter;
    if message.retain {
        return Err(Error::refused("a retained command is ignored; publish it without retain"));
    }
    let Request { command, idempotency_key: key, expires_seconds } = request;
    let (waits, left) =
        (letter.waits(), message.properties.as_ref().and_then(|it| it.message_expiry_interval));
    let expiry = move |(in_all, here)| match (expires_seconds, left) {
        (Some(seconds), _) => (Duration::from_secs(seconds), in_all),
        // The broker has counted this down itself, in whole seconds.
        (None, Some(0)) => (Duration::from_secs(1), Duration::MAX),
        (None, Some(left)) => (Duration::from_secs(left.into()), here),
        (None, None) => (DEFAULT_COMMAND_EXPIRY, in_all),
    };
    // The broker repeats what it has no acknowledgement of, and that may have been queued.
    let in_doubt = absence.filter(|_| message.dup && key.is_none()).map(|(from, to)| {
        Timestamp::from_unix_millis(from.unix_millis() - ACKNOWLEDGING_MILLIS)..to
    });
    let queued = store.call(move |gateway| {
        if let Some(span) = in_doubt
            && let Some(id) = gateway.store().same_command(&device, &command, span)?
        {
            return Err(Error::refused(format!(
                "it came again after a reconnect and is the same as command {id}, so it is not queued twice"
            )));
        }
        gateway.send_delayed_command(&device, &command, expiry(waits(Timestamp::now())), key.as_deref())
    });
    queued.await.map(drop)
}

/// Publishes the commands whose state has changed, from whichever source they came.
pub(super) async fn publish_progress(
    broker: &Broker,
    store: &SharedStore,
    prefix: &Prefix,
    refused: &Refused,
) -> Result<Duration, Fault> {
    let changed =
        store.call(|gateway| gateway.store().unpublished_commands(Timestamp::now(), PAGE));
    let (states, messages): (Vec<_>, Vec<_>) = changed
        .await?
        .into_iter()
        .map(|it| ((it.0.id, it.0.state), feed::result(it, prefix)))
        .unzip();
    let (mut settled, mut lasting, mut passing) = (Vec::new(), Vec::new(), None);
    let note = |index: usize, answer: Result<(), Refusal>| match answer {
        Err(refusal) if refusal.is_passing => passing = Some(refusal),
        answer => {
            settled.push(states[index]);
            lasting.extend(answer.err().map(|refusal| (states[index].0, refusal)));
        }
    };
    broker.deliver_each(&messages, note).await?;
    refused.set_aside(store, Feed::Results, lasting).await?;
    if !settled.is_empty() {
        store.call(move |gateway| gateway.store().mark_published(&settled)).await?;
    }
    let rest = if messages.len() < PAGE { POLL_PERIOD } else { Duration::ZERO };
    passing.map_or(Ok(rest), |refusal| Err(refusal.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_an_object_or_the_command_itself() {
        let request = |command: &str, expires_seconds| Request {
            command: command.into(),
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
    fn bytes_come_as_they_are_or_in_hexadecimal() {
        for payload in [&b"{\0\xff"[..], br#"{"command_hex":"7b00FF"}"#] {
            assert_eq!(Request::parse(payload).unwrap().command, b"{\0\xff");
        }
    }

    #[test]
    fn a_doubtful_request_is_refused() {
        for (payload, cause) in [
            (&br#"{"command":"a","expires":5}"#[..], "unknown field `expires`"),
            (br#"{"command":"a","expires_seconds":-1}"#, "invalid value"),
            (br#"{"command":"a","idempotency_key":""}"#, "1 to 128 bytes"),
            (br#"{"command":"a""#, "EOF"),
            (b"{\"command\":\"\xff\"}", "UTF-8"),
            (br#"{"command_hex":"0"}"#, "pairs of hexadecimal digits"),
            (br#"{"command":"a","command_hex":"61"}"#, "either"),
        ] {
            let error = Request::parse(payload).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
