//! Holds the code to the published vectors. `FYBER_WRITE_VECTORS=1` writes them anew.

use fyber_proto::Suite;
use fyber_proto::hash::KeyHash;
use fyber_proto::kem::{Role, encapsulate};
use fyber_proto::wire::packet::{Uplink, UplinkBody};
use serde_json::{Value, json};

use crate::handshake::{Run, full, rekey, resume, resume_header};
use crate::kem::key_pair;
use crate::record::seal;
use crate::secret;

fn describe(run: &mut Run) -> Value {
    json!({
        "first_message": hex::encode(&run.first),
        "reply": hex::encode(&run.reply),
        "rekey_secret": hex::encode(run.node.rekey_secret.expose()),
        "stream_id": hex::encode(run.node.stream.0),
        "ticket_id": hex::encode(run.node.ticket.id.0),
        "ticket_secret": hex::encode(run.node.ticket.secret.expose()),
        "first_record_up": hex::encode(seal(&mut run.node.channel, b"\x7f\x02up")),
        "first_record_down": hex::encode(seal(&mut run.gateway.channel, b"\x7f\x04down")),
    })
}

fn vector(suite: Suite) -> Value {
    let gateway_key = key_pair(suite, 1).1;
    let secret_for = |key: &[u8], randomness| {
        let mut ciphertext = vec![0; suite.ciphertext_size()];
        hex::encode(encapsulate(suite, key, &secret(randomness), &mut ciphertext).unwrap().expose())
    };
    let mut first = full(suite);
    let header = resume_header(suite);
    let mut resumed = resume([header; 2], [&first.node.ticket; 2], &|_, _| {}).unwrap();
    let mut rekeyed = rekey(suite, [&resumed.node.rekey_secret; 2], &|_, _| {}).unwrap();

    let mut packet = [0; 64];
    let body = UplinkBody::Resume(&resumed.first);
    let uplink = Uplink { key_id: 0, suite, id: header.id, body, cookie: None };
    let length = uplink.emit(&KeyHash::of(&gateway_key).filter_key(), &mut packet).unwrap();
    json!({
        "suite": suite.name(),
        "node_key_seed_of_zeros": hex::encode(Role::Node.key_seed(&secret(0), suite).expose()),
        "gateway_key_seed_of_zeros": hex::encode(Role::Gateway.key_seed(&secret(0), suite).expose()),
        "gateway_public_key": hex::encode(&gateway_key),
        "node_public_key": hex::encode(key_pair(suite, 2).1),
        "secret_f2": secret_for(&gateway_key, 4),
        "secret_f6": secret_for(&key_pair(suite, 3).1, 5),
        "secret_f7": secret_for(&key_pair(suite, 2).1, 6),
        "secret_k3": secret_for(&key_pair(suite, 7).1, 8),
        "resume_packet": hex::encode(&packet[..length]),
        "full": describe(&mut first),
        "resume": describe(&mut resumed),
        "rekey": describe(&mut rekeyed),
    })
}

#[test]
fn the_published_vectors_hold() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/vectors.json");
    let made = Value::from([Suite::FYBER576, Suite::RESERVE].map(vector).to_vec());
    if std::env::var_os("FYBER_WRITE_VECTORS").is_some() {
        std::fs::write(path, format!("{made:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(made == published, "the wire format has changed");
}
