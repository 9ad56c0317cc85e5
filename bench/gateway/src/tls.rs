//! rustls on aws-lc-rs: TLS 1.3 with X25519MLKEM768, and Ed25519 certificates on both sides.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, PKCS_ED25519};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, Connection, HandshakeKind, RootCertStore, ServerConfig,
    ServerConnection, client::Resumption,
};

use crate::{BATCH, Cost, Subject, timed};

pub fn handshakes(resumed: bool) -> Subject {
    let (server, mut client) = configure();
    // Each has its own tickets.
    let clients: Vec<_> = (0..BATCH)
        .map(|_| {
            client.resumption =
                if resumed { Resumption::default() } else { Resumption::disabled() };
            Arc::new(client.clone())
        })
        .collect();
    connect(&server, &clients, HandshakeKind::Full);
    let kind = if resumed { HandshakeKind::Resumed } else { HandshakeKind::Full };
    Box::new(move || connect(&server, &clients, kind))
}

fn configure() -> (Arc<ServerConfig>, ClientConfig) {
    let key = || KeyPair::generate_for(&PKCS_ED25519).unwrap();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, key()).unwrap();
    let issue = |name: &str| {
        let key = key();
        let parameters = CertificateParams::new([name.to_owned()]).unwrap();
        let certificate = parameters.signed_by(&key, &authority).unwrap();
        (vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
    };
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let roots = Arc::new(roots);
    let provider = Arc::new(CryptoProvider {
        kx_groups: vec![aws_lc_rs::kx_group::X25519MLKEM768],
        ..aws_lc_rs::default_provider()
    });

    let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
    let (chain, key) = issue("gateway.example");
    let server = ServerConfig::builder_with_provider(provider.clone());
    let server = server.with_safe_default_protocol_versions().unwrap();
    let server = server.with_client_cert_verifier(verifier.build().unwrap());
    let mut server = server.with_single_cert(chain, key).unwrap();
    // A Full leaves one ticket too.
    server.send_tls13_tickets = 1;

    let (chain, key) = issue("node.example");
    let client = ClientConfig::builder_with_provider(provider);
    let client = client.with_safe_default_protocol_versions().unwrap();
    let client = client.with_root_certificates(roots).with_client_auth_cert(chain, key).unwrap();
    (Arc::new(server), client)
}

fn connect(server: &Arc<ServerConfig>, clients: &[Arc<ClientConfig>], kind: HandshakeKind) -> Cost {
    let mut cost = Cost::default();
    let client = |config: &Arc<ClientConfig>| {
        let name = "gateway.example".try_into().unwrap();
        Connection::from(ClientConnection::new(config.clone(), name).unwrap())
    };
    let server = |_| Connection::from(ServerConnection::new(server.clone()).unwrap());
    let mut clients: Vec<_> = clients.iter().map(client).collect();
    let mut servers: Vec<_> = timed(&mut cost.protocol, || (0..BATCH).map(server).collect());
    let mut flights = vec![Vec::new(); BATCH];
    let length = |flights: &[Vec<u8>]| flights.iter().map(Vec::len).sum::<usize>();
    for _ in 0..2 {
        answer(&mut clients, &mut flights);
        cost.bytes += length(&flights);
        timed(&mut cost.protocol, || answer(&mut servers, &mut flights));
        cost.bytes += length(&flights);
    }
    answer(&mut clients, &mut flights);
    for end in servers.iter().chain(&clients) {
        assert!(!end.is_handshaking() && end.peer_certificates().is_some());
        assert_eq!(end.handshake_kind(), Some(kind));
    }
    cost
}

/// Replaces each flight with its answer.
fn answer(ends: &mut [Connection], flights: &mut [Vec<u8>]) {
    for (end, flight) in ends.iter_mut().zip(flights) {
        let mut unread = &flight[..];
        while !unread.is_empty() {
            end.read_tls(&mut unread).unwrap();
            end.process_new_packets().unwrap();
        }
        flight.clear();
        while end.wants_write() {
            end.write_tls(flight).unwrap();
        }
    }
}
