//! Connecting as the settings say and the broker allows.

use std::sync::Arc;
use std::time::Duration;

use rumqttc::{
    AckMode, AsyncClient, ConnAck, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill,
    MqttOptions, NetworkOptions, Packet, PersistedAckMode, PersistedSession, QoS, SessionStore,
    SessionStoreError, SessionStoreKey, TlsConfiguration, Transport,
};

use super::MqttConfig;
use super::broker::OFFLINE;
use super::errors::explain_failure_to_connect;
use super::stream::PromptStream;
use crate::{Error, Result};

/// A broker that has fallen silent is noticed within twice this.
const KEEP_ALIVE_SECONDS: u16 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The broker is told this limit, and drops larger messages. The longest command fits even if every
/// byte of it is escaped.
const MAX_INCOMING_PACKET: u32 = 8 << 10;
/// How long the broker is asked to keep commands for a gateway that is away.
pub(super) const SESSION_SECONDS: u32 = 7 * 86_400;

/// What a broker can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Abilities {
    pub(super) qos: QoS,
    pub(super) retains: bool,
    pub(super) keeps_sessions: bool,
    pub(super) max_packet: usize,
}

impl Abilities {
    const ALL: Self =
        Self { qos: QoS::AtLeastOnce, retains: true, keeps_sessions: true, max_packet: usize::MAX };

    fn as_announced(self, accepted: &ConnAck) -> Self {
        let Some(announced) = &accepted.properties else { return self };
        Self {
            qos: if announced.max_qos == Some(0) { QoS::AtMostOnce } else { self.qos },
            retains: self.retains && announced.retain_available != Some(0),
            keeps_sessions: announced.session_expiry_interval != Some(0),
            max_packet: announced.max_packet_size.map_or(usize::MAX, |limit| limit as usize),
        }
    }

    /// What each that it lacks costs the operator.
    pub(super) fn costs(self) -> impl Iterator<Item = String> {
        let costs = [
            (self.qos == QoS::AtMostOnce).then(|| {
                "allows only QoS 0, so a message that it refuses is lost unnoticed, as is a command \
                 that is published while the gateway is away"
                    .to_owned()
            }),
            (!self.retains).then(|| {
                "retains no messages, so a client sees the status and the newest values only as \
                 they change, and Home Assistant needs its birth message"
                    .to_owned()
            }),
            (!self.keeps_sessions).then(|| {
                "keeps no sessions, so a command that is published while the gateway is away is lost".to_owned()
            }),
            (self.max_packet < USUAL_PACKET).then(|| {
                format!("takes packets of {} bytes at most, so larger messages are set aside", self.max_packet)
            }),
        ];
        costs.into_iter().flatten()
    }
}

/// No message of ours is larger, not even the discovery of a device with every sensor.
const USUAL_PACKET: usize = 256 << 10;

pub(super) struct Connection {
    pub(super) client: AsyncClient,
    pub(super) events: EventLoop,
    pub(super) abilities: Abilities,
    /// Whether the broker still had our session, and so may have commands in it.
    pub(super) is_resumed: bool,
}

/// Each connection has a new client, so that nothing but the store decides what is sent again.
pub(super) async fn connect(settings: &MqttConfig, resumes: bool) -> Result<Connection, String> {
    use ConnectReturnCode::{QoSNotSupported, RetainNotSupported};
    // A broker tells what it cannot do only after it has accepted a will that does without.
    let mut abilities = Abilities::ALL;
    'attempts: loop {
        let options = options(settings, abilities, resumes).map_err(|cause| cause.to_string())?;
        let built = AsyncClient::builder(options).unbounded().try_build();
        let (client, mut events) = built.map_err(|cause| cause.to_string())?;
        loop {
            match events.poll().await {
                Ok(Event::Incoming(Packet::ConnAck(accepted))) => {
                    events.options.clear_session_store();
                    let (abilities, is_resumed) =
                        (abilities.as_announced(&accepted), accepted.session_present);
                    return Ok(Connection { client, events, abilities, is_resumed });
                }
                Ok(_) => continue,
                Err(ConnectionError::ConnectionRefused(RetainNotSupported))
                    if abilities.retains =>
                {
                    abilities.retains = false;
                }
                Err(ConnectionError::ConnectionRefused(QoSNotSupported))
                    if abilities.qos != QoS::AtMostOnce =>
                {
                    abilities.qos = QoS::AtMostOnce;
                }
                Err(error) => return Err(explain_failure_to_connect(&error)),
            }
            continue 'attempts;
        }
    }
}

/// The client publishes in a session that it resumes only if it knows what was on its way. Nothing
/// was, since the store has all that.
#[derive(Debug)]
struct NothingOnItsWay;

type Stored<'a, T> =
    std::pin::Pin<Box<dyn Future<Output = Result<T, SessionStoreError>> + Send + 'a>>;

impl SessionStore for NothingOnItsWay {
    fn load<'a>(&'a self, key: &'a SessionStoreKey) -> Stored<'a, Option<PersistedSession>> {
        Box::pin(std::future::ready(Ok(Some(PersistedSession {
            format_version: 1,
            client_id: key.client_id().to_owned(),
            clean_start: false,
            session_expiry_interval: Some(SESSION_SECONDS),
            outgoing_inflight_upper_limit: None,
            ack_mode: PersistedAckMode::Manual,
            last_pkid: 0,
            last_puback: 0,
            replay: Vec::new(),
            incoming_qos2: Vec::new(),
        }))))
    }

    fn save<'a>(&'a self, _: &'a SessionStoreKey, _: &'a PersistedSession) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn clear<'a>(&'a self, _: &'a SessionStoreKey) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }
}

pub(super) fn client_id(settings: &MqttConfig) -> String {
    settings.client_id.clone().unwrap_or_else(|| settings.prefix.to_string())
}

/// Reads the files afresh, so that a renewed certificate or password needs no restart.
fn options(settings: &MqttConfig, abilities: Abilities, resumes: bool) -> Result<MqttOptions> {
    let url = settings.url.as_ref().ok_or_else(|| Error::refused("no MQTT broker is named"))?;
    let will =
        LastWill::new(settings.prefix.status(), OFFLINE, abilities.qos, abilities.retains, None);
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);

    let mut options = MqttOptions::new(client_id(settings), (url.host.as_str(), url.port));
    options
        .set_clean_start(!resumes)
        .set_session_expiry_interval(Some(SESSION_SECONDS))
        .set_session_store(NothingOnItsWay)
        // A command is acknowledged once it is stored.
        .set_ack_mode(AckMode::Manual)
        .set_last_will(will)
        .set_keep_alive(KEEP_ALIVE_SECONDS)
        .set_connect_timeout(CONNECT_TIMEOUT)
        .set_max_packet_size(Some(MAX_INCOMING_PACKET))
        .set_max_request_batch(64)
        .set_socket_connector(PromptStream::connect)
        .set_network_options(network);
    match (url.username.as_ref().or(settings.username.as_ref()), settings.load_password()?) {
        (Some(username), Some(password)) => options.set_credentials(username, password.0.to_vec()),
        (Some(username), None) => options.set_username(username),
        (None, Some(password)) => options.set_password(password.0.to_vec()),
        (None, None) => &mut options,
    };
    if let Some(tls) = settings.load_tls()? {
        options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(tls))));
    }
    Ok(options)
}
