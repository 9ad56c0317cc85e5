//! The output over real sockets and a real store. The page has its tests in `tests/page`.

mod access;
mod api;
mod census;
mod fleet;
mod limited;
mod limits;
mod metrics;
mod openapi;
mod tokens;
mod updates;

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use fyber_proto::StreamId;
use fyber_proto::update::{Consent, ManifestId, Progress, Reason};
use serde_json::Value as Json;
use tempfile::TempDir;

use super::{HttpConfig, HttpServer, Limits};
use crate::core::job::{
    Batch, Describe, DeviceRow, Job, NewReading, NoteFailure, Query, ReportFirmware, Sensor,
};
use crate::store::tests::{ask, package, test_database};
use crate::{Gateway, NewDevice, Package, Result, Rights, Scope, Server, Timestamp, Value};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// 2026-01-01T00:00:00Z.
const NEW_YEAR: i64 = 1_767_225_600_000;
const PUMP: DeviceRow = DeviceRow(1);
const COLD_ROOM: DeviceRow = DeviceRow(2);

/// A gateway with a device in each state of health.
struct Site {
    http: Option<HttpServer>,
    server: Server,
    gateway: Gateway,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        Self::with(false, Self::patient_limits())
    }

    fn patient_limits() -> Limits {
        Limits { head_time: PATIENCE * 2, request_time: PATIENCE * 2, ..Limits::default() }
    }

    fn with(require_token: bool, limits: Limits) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut gateway = Gateway::init_on(dir.path(), test_database().as_ref()).unwrap();
        let names = ["pump", "Kühlraum #3", "spare", "stolen"];
        let mut devices = names.map(|name| NewDevice::new(name).class("constrained"));
        devices[0].class = Some("nist".into());
        gateway.enrol(&devices).unwrap();
        gateway.revoke("stolen").unwrap();
        let server = Server::bind(Gateway::open(dir.path()).unwrap(), &[ANY_PORT]).unwrap();
        let mut site = Self { http: None, server, gateway, dir };

        let level = |n| ("level", Value::Integer(n), Some(NEW_YEAR + n * 1000));
        let readings = (0..10).map(level).chain([("note", Value::Text("<b>".into()), None)]);
        site.store(PUMP, Timestamp::now().unix_millis(), readings);
        let (firmware, interval_seconds) = ("Frost 1.2".into(), Some(60));
        site.execute(0, Describe { device: COLD_ROOM, firmware, interval_seconds });
        site.execute(0, NoteFailure { device: COLD_ROOM, cause: "no suite".into() });
        site.store(COLD_ROOM, 1000, [("door", Value::Boolean(true), None)]);
        site.gateway.save_cursor(r#"a "b""#, 5).unwrap();
        site.start(require_token, limits).unwrap();
        site
    }

    /// Deploys `version`, which crashes on the pump. The other two devices wait for it.
    fn roll_out(&mut self, version: &str) {
        let file = package(version, "nrf52840", 2, b"an image");
        let package = Package::parse(&file).unwrap();
        self.gateway.add_image(&package).unwrap();
        let names = ["pump", "Kühlraum #3", "spare"];
        self.gateway.deploy(version, &names, 100, &Default::default()).unwrap();
        let manifest = ManifestId::of(package.manifest_bytes());
        let report = ReportFirmware {
            device: PUMP,
            address: ANY_PORT,
            board: "nrf52840".into(),
            sequence: 1,
            consent: Consent::Install,
            progress: Progress::GaveUp { manifest, round: 0, reason: Reason::Crashed },
        };
        ask(self.gateway.store(), Timestamp::now().unix_millis(), report);
    }

    fn start(&mut self, require_token: bool, limits: Limits) -> Result<()> {
        let config = HttpConfig { listen: Some(ANY_PORT), require_token };
        self.http = HttpServer::start_with(&self.gateway, &config, self.server.handle(), limits)?;
        Ok(())
    }

    fn execute(&mut self, unix_millis: i64, query: impl Query<Waiter: Default>) {
        self.gateway.store().execute(&[Job::new(unix_millis, query, Default::default(), None)]);
    }

    fn store<'a>(
        &mut self,
        device: DeviceRow,
        now: i64,
        readings: impl IntoIterator<Item = (&'a str, Value, Option<i64>)>,
    ) {
        let readings = readings.into_iter().map(|(name, value, unix_millis)| {
            let sensor = Arc::new(Sensor { name: name.into(), unit: "m".into() });
            NewReading { sensor, value, unix_millis }
        });
        let (stream, readings) = (StreamId(now.to_be_bytes()), readings.collect());
        let batch = Batch { device, address: ANY_PORT, stream, oldest: 0, first: 0, readings };
        self.execute(now, batch);
    }

    /// What a factory would send for a device of this name, with these tags.
    fn manifest(&self, name: &str, tags: &[&str]) -> String {
        let (folder, mut device) = (tempfile::tempdir().unwrap(), NewDevice::new(name));
        device.tags = tags.iter().map(|tag| tag.parse().unwrap()).collect();
        let (keys, path) = (self.gateway.public_keys().unwrap(), folder.path().join("manifest"));
        keys.manufacture(&[device], folder.path(), &path, |_, _| ()).unwrap();
        fs::read_to_string(path).unwrap()
    }

    fn token(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap().trim().to_owned()
    }

    fn bearer(&self, file: &str) -> String {
        format!("Authorization: Bearer {}", self.token(file))
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.http.as_ref().unwrap().local_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Sends `request`, such as "GET /health", to localhost unless `headers` name a host.
    fn ask(&self, request: &str, headers: &[&str], body: &str) -> Reply {
        self.send(request, headers, body.as_bytes())
    }

    fn send(&self, request: &str, headers: &[&str], body: &[u8]) -> Reply {
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let headers = headers.iter().chain((!has_host).then_some(&"Host: localhost:80"));
        let headers: String = headers.flat_map(|header| [header, "\r\n"]).collect();
        let framing = format!("Connection: close\r\nContent-Length: {}", body.len());
        let mut stream = self.connect();
        let head = format!("{request} HTTP/1.1\r\n{headers}{framing}\r\n\r\n");
        // A refusal can come before all of it is written.
        let _ = stream.write_all(&[head.as_bytes(), body].concat());
        Reply::parse(&read_until_closed(stream))
    }

    /// The header for a new named token.
    fn named(&mut self, name: &str, tag: Option<&str>, scopes: &[Scope]) -> String {
        let (tag, scopes) = (tag.map(|tag| tag.parse().unwrap()), scopes.iter().copied().collect());
        let token =
            self.gateway.add_token(name, &Rights { read_only: false, tag, scopes }).unwrap();
        format!("Authorization: Bearer {}", *token)
    }

    /// A request under `/api/v1/`, such as "GET devices".
    fn call_as(&self, token: &str, request: &str, body: &str) -> Reply {
        let request = request.replacen(' ', " /api/v1/", 1);
        self.ask(&request, &[token, "Content-Type: application/json"], body)
    }

    /// A request with the token in `http.token`.
    fn call(&self, request: &str, body: &str) -> Reply {
        self.ask(request, &[&self.bearer("http.token"), "Content-Type: application/json"], body)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Json {
        let reply = self.ask(&format!("GET {path}"), &[], "");
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.json()
    }
}

#[track_caller]
fn read_until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "it stayed open");
    }
    String::from_utf8_lossy(&bytes).into()
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Reply {
    fn parse(text: &str) -> Self {
        let (head, body) = text.split_once("\r\n\r\n").expect("no answer");
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn json(&self) -> Json {
        serde_json::from_str(&self.body).expect(&self.body)
    }

    #[track_caller]
    fn assert_problem(&self, status: u16, code: &str) {
        assert_eq!((self.status, &self.json()["code"]), (status, &code.into()), "{}", self.body);
    }
}

/// One key of each object in a list.
fn column(list: &Json, key: &str) -> Json {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

/// Every route's path, with something that exists in place of its parameter.
fn concrete(path: &str) -> String {
    path.replace("{name}", "pump")
        .replace("{id}", "1")
        .replace("{version}", "1")
        .replace("{key}", "k")
        .replace("{board}/{sequence}", "nrf52840/2")
}
