//! One message: its body, its id, its signature and its way to the receiver.

use std::error::Error as _;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Limited};
use hyper::header::{CONTENT_TYPE, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use sha2::Sha256;
use tokio::time::timeout;

use super::WebhookConfig;
use crate::config::webhook::SigningKey;
use crate::{Error, Event, Package, Result, StoredReading, Timestamp};

const PATIENCE: Duration = Duration::from_secs(15);
/// An answer's body is read only so that its connection can be used again.
const MOST_DRAINED: usize = 64 << 10;
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Message {
    /// It follows from the content, so it is the same at each try and unique across restores.
    id: String,
    body: String,
    /// How many events or readings it holds, and the id of the last.
    pub(super) count: usize,
    pub(super) last: u64,
}

impl Message {
    pub(super) fn of_event(event: &Event) -> Self {
        let body = json!({ "type": event.kind, "timestamp": event.time, "data": event });
        Self { id: format!("evt_{}", event.uid), body: body.to_string(), count: 1, last: event.id }
    }

    pub(super) fn of_readings(readings: &[StoredReading]) -> Option<Self> {
        let last = readings.last()?;
        let mut identities = Vec::new();
        for StoredReading { id, stream, number, received, .. } in readings {
            let received = received.unix_millis().to_be_bytes();
            identities.extend(
                [id.to_be_bytes(), stream.0, number.to_be_bytes(), received].as_flattened(),
            );
        }
        let id = format!("rdg_{}", hex::encode(&Package::hash_of(&identities)[..16]));
        let body = json!({ "type": "readings", "timestamp": last.received, "data": { "readings": readings } });
        Some(Self { id, body: body.to_string(), count: readings.len(), last: last.id })
    }

    fn signatures(&self, seconds: i64, keys: &[SigningKey]) -> String {
        let sign = |key: &SigningKey| {
            let mac =
                Hmac::<Sha256>::new_from_slice(&key.0).expect("HMAC takes a key of any length");
            let mac = mac.chain_update(format!("{}.{seconds}.", self.id)).chain_update(&self.body);
            format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
        };
        keys.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it answers {0}{hint}", hint = if .0.is_redirection() { ", and no redirect is followed" } else { "" })]
    Refused(StatusCode),
    #[error("it does not answer within {PATIENCE:?}")]
    Silent,
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Here(#[from] Error),
}

/// It follows no redirect and uses no proxy, so a request goes only where the configuration says.
#[derive(Clone)]
pub(super) struct Client {
    connections: legacy::Client<HttpsConnector<HttpConnector>, String>,
    url: Uri,
}

impl Client {
    pub(super) fn new(settings: &WebhookConfig, dir: &Path) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let tls = HttpsConnectorBuilder::new().with_tls_config(settings.load_tls(dir)?);
        let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
        let connections = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { connections, url: settings.url.0.clone() })
    }

    pub(super) async fn post(&self, message: &Message, keys: &[SigningKey]) -> Result<(), Failure> {
        let seconds = Timestamp::now().unix_millis() / 1000;
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("fyber/", env!("CARGO_PKG_VERSION")))
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", message.signatures(seconds, keys))
            .body(message.body.clone())
            .map_err(|cause| Failure::Unreachable(cause.to_string()))?;
        let answer = timeout(PATIENCE, self.connections.request(request)).await;
        let answer = answer.or(Err(Failure::Silent))?.map_err(|error| {
            // The client's own message says only in which phase it failed.
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            Failure::Unreachable(causes.last().map_or(error.to_string(), ToString::to_string))
        })?;
        let status = answer.status();
        let _ =
            timeout(DRAIN_PATIENCE, Limited::new(answer.into_body(), MOST_DRAINED).collect()).await;
        status.is_success().then_some(()).ok_or(Failure::Refused(status))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that the reference libraries of Standard Webhooks test with.
    #[test]
    fn a_signature_is_that_of_the_convention() {
        let key = SigningKey::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek".into(), r#"{"test": 2432232314}"#.into());
        let message = Message { id, body, count: 1, last: 1 };
        let signature = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        assert_eq!(
            message.signatures(1_614_265_330, &[key.clone(), key]),
            [signature; 2].join(" ")
        );
    }
}
