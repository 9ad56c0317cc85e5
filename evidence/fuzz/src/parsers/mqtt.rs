//! A broker's URL, and a command that comes from a broker. Nothing here connects.

use fyber_fuzz::reach;
use fyber_gateway::outputs::mqtt::{MqttConfig, parse_command};
use serde_json::json;

use crate::{Parser, texts};

pub const MQTT: Parser = Parser {
    name: "mqtt",
    seeds: || {
        texts(&[
            "mqtts://user:PASSWORD%40@broker.example:8883/",
            "tcp://[2001:db8::1]:1883",
            r#"{"command":"open","expires_seconds":60,"idempotency_key":"a"}"#,
        ])
    },
    goals: &["a URL", "a command with a key"],
    check,
};

fn check(bytes: &[u8]) {
    if let Ok(request) = parse_command(bytes) {
        let (command, expires_seconds, key) = &request;
        if let Some(key) = key {
            reach("a command with a key");
            assert!((1..=128).contains(&key.len()));
        }
        let again = json!({"command_hex": command.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), "expires_seconds": expires_seconds, "idempotency_key": key});
        assert_eq!(parse_command(again.to_string().as_bytes()).unwrap(), request);
    }

    let Ok(text) = str::from_utf8(bytes) else { return };
    let mut config = MqttConfig::default();
    let shown = match config.set_url(text) {
        Ok(()) => {
            reach("a URL");
            assert!(config.is_enabled());
            format!("{config:?}")
        }
        Err(error) => error.to_string().replace("[:PASSWORD]", ""),
    };
    // A host is shown in lower case, and a user's name ends at the first colon.
    let user = text.split_once("://").and_then(|(_, rest)| rest.split(':').next()).unwrap_or("");
    let may_be_the_user = user.contains("PASSWORD") || user.contains('%');
    assert!(!shown.contains("PASSWORD") || may_be_the_user, "a password is shown: {shown}");
}
