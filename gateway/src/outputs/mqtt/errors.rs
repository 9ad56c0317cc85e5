//! What the client's errors mean, for the operator and for the messages on their way.

use std::io;

use rumqttc::{ConnectReturnCode, ConnectionError, DisconnectReasonCode, StateError};

use super::suspects::HangUp;

pub(super) fn explain_failure_to_connect(error: &ConnectionError) -> String {
    match error {
        // An older broker refuses the version in a form that is too short for MQTT 5, and hangs up.
        ConnectionError::MqttState(_) => format!(
            "it gave no answer in MQTT 5 ({}); it may speak only MQTT 3.1.1, or this port may need mqtts://",
            explain(error)
        ),
        _ => explain(error),
    }
}

/// Whether the broker may have ended the connection over a message.
pub(super) fn hang_up(error: &ConnectionError) -> Option<HangUp> {
    use DisconnectReasonCode as Code;
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let ConnectionError::MqttState(error) = error else { return None };
    match error {
        StateError::ServerDisconnect { reason_code, .. } => match reason_code {
            Code::PacketTooLarge => Some(HangUp::TooLarge),
            Code::NotAuthorized | Code::TopicNameInvalid => Some(HangUp::Forbidden),
            Code::UnspecifiedError
            | Code::ImplementationSpecificError
            | Code::MalformedPacket
            | Code::ProtocolError
            | Code::PayloadFormatInvalid => Some(HangUp::Unexplained),
            _ => None,
        },
        // Mosquitto puts this code into an acknowledgement, where the standard does not allow it.
        StateError::Deserialization(rumqttc::Error::InvalidConnectReturnCode(code))
            if *code == Code::PacketTooLarge as u8 =>
        {
            Some(HangUp::TooLarge)
        }
        StateError::ConnectionAborted => Some(HangUp::Unexplained),
        StateError::Io(cause) | StateError::Deserialization(rumqttc::Error::Io(cause)) => {
            matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
                .then_some(HangUp::Unexplained)
        }
        _ => None,
    }
}

/// Why a connection failed or ended, in an operator's terms.
pub(super) fn explain(error: &ConnectionError) -> String {
    use ConnectReturnCode as Code;
    use ConnectionError::{ConnectionRefused, Io, MqttState, Timeout, Tls};
    match error {
        _ if hang_up(error) == Some(HangUp::TooLarge) => {
            "a message was too large for it".to_owned()
        }
        ConnectionRefused(Code::BadUserNamePassword | Code::NotAuthorized) => {
            "it refused the login; check the user name and the password".to_owned()
        }
        ConnectionRefused(Code::RefusedProtocolVersion | Code::UnsupportedProtocolVersion) => {
            "it speaks only MQTT 3.1.1, and the gateway needs MQTT 5".to_owned()
        }
        ConnectionRefused(code) => format!("it refused the connection ({code:?})"),
        MqttState(StateError::ServerDisconnect {
            reason_code: DisconnectReasonCode::SessionTakenOver,
            ..
        }) => "another client has the same id; give each installation its own `prefix`".to_owned(),
        MqttState(StateError::ServerDisconnect { reason_code, .. }) => {
            format!("it ended the connection ({reason_code:?})")
        }
        MqttState(StateError::ConnectionAborted) => "it closed the connection".to_owned(),
        MqttState(StateError::AwaitPingResp) | Timeout(_) => "it does not answer".to_owned(),
        MqttState(
            StateError::Io(cause) | StateError::Deserialization(rumqttc::Error::Io(cause)),
        )
        | Io(cause) => cause.to_string(),
        Tls(cause) => {
            format!("TLS failed ({cause}); check `ca_file`, the host's name and the port")
        }
        _ => error.to_string(),
    }
}
