//! Webhooks, to receivers on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::site::{Site, counting, eventually, test_database};

const SECRET: &str = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz";
const KEY: &str = "012345678901234567890123";

#[derive(Clone)]
struct Request {
    headers: BTreeMap<String, String>,
    body: String,
    status: u16,
}

/// Answers each request with the status that it is set to, or never if that is 0.
#[derive(Clone)]
struct Receiver {
    url: String,
    state: Arc<Mutex<(u16, Vec<Request>)>>,
}

impl Receiver {
    fn answering(status: u16) -> Self {
        Self::behind(status, |stream| stream)
    }

    fn behind<S: Read + Write + Send + 'static>(
        status: u16,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/private-path", listener.local_addr().unwrap());
        let receiver = Self { url, state: Arc::new(Mutex::new((status, Vec::new()))) };
        let shared = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let (receiver, mut stream) =
                    (shared.clone(), BufReader::new(wrap(stream.unwrap())));
                std::thread::spawn(move || while receiver.serve(&mut stream).is_some() {});
            }
        });
        receiver
    }

    fn serve(&self, stream: &mut BufReader<impl Read + Write>) -> Option<()> {
        let lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let split =
            |line: String| line.split_once(' ').map(|(a, b)| (a.replace(':', ""), b.to_owned()));
        let headers = BTreeMap::from_iter(lines.filter_map(split));
        let mut body = vec![0; headers.get("content-length")?.parse().unwrap()];
        stream.read_exact(&mut body).ok()?;
        let (status, requests) = &mut *self.state.lock().unwrap();
        requests.push(Request { headers, body: String::from_utf8(body).unwrap(), status: *status });
        let answer =
            format!("HTTP/1.1 {status} X\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n");
        stream.get_mut().write_all(if *status == 0 { b"" } else { answer.as_bytes() }).ok()
    }

    fn answer(&self, status: u16) {
        self.state.lock().unwrap().0 = status;
    }

    fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().1.clone()
    }

    fn accepted(&self) -> Vec<Value> {
        let accepted = self.requests().into_iter().filter(|request| request.status == 200);
        accepted.map(|request| serde_json::from_str(&request.body).unwrap()).collect()
    }

    fn values(&self) -> Vec<i64> {
        let packs =
            self.accepted().into_iter().filter_map(|it| it["data"]["readings"].as_array().cloned());
        packs.flatten().map(|reading| reading["value"].as_i64().unwrap()).collect()
    }

    #[track_caller]
    fn wait_for(&self, kind: &str) -> Value {
        eventually(|| self.accepted().into_iter().find(|it| it["type"] == kind))
    }

    fn table(&self, name: &str, rest: &str) -> String {
        format!("[webhooks.{name}]\nurl = '{}'\nsecret = '{SECRET}'\n{rest}\n", self.url)
    }
}

#[test]
fn events_and_readings_arrive_in_order_also_across_a_restart() {
    let (receiver, choosy) = (Receiver::answering(200), Receiver::answering(200));
    let mut site = Site::with(&["a"]);
    let tables =
        receiver.table("all", "readings = true") + &choosy.table("some", "kinds = ['revoked']");
    site.write("fyber-data/fyber.toml", tables);
    let server = site.serve();
    site.node("a", &counting(0..1200)).succeeds();
    eventually(|| (receiver.values().len() == 1200).then_some(()));
    receiver.wait_for("first_seen");
    // Each answer has been taken in once a later request has come.
    site.run("device suspend a");
    receiver.wait_for("suspended");
    server.signal(Signal::TERM);
    server.succeeds();

    site.run("device revoke a");
    let _server = site.serve();
    let events = site.list("events");
    assert_eq!(receiver.wait_for("revoked")["data"], events[3]);
    let mut delivered = receiver.accepted();
    delivered.retain(|it| it["type"] != "readings");
    delivered.dedup();
    assert!(delivered.iter().map(|it| &it["data"]).eq(&events));
    assert!(receiver.values().into_iter().take(1200).eq(0..1200));
    assert_eq!([choosy.wait_for("revoked")], choosy.accepted()[..]);
}

#[test]
fn a_receiver_that_fails_hangs_or_redirects_loses_nothing_and_delays_nobody() {
    let [sound, hanging, moved] = [200, 0, 307].map(Receiver::answering);
    let mut site = Site::with(&["a"]);
    let tables = [(&sound, "sound"), (&hanging, "hanging"), (&moved, "moved")];
    let tables = tables.map(|(receiver, name)| receiver.table(name, "readings = true")).concat();
    site.write("fyber-data/fyber.toml", tables);
    let server = site.serve_with("--http 127.0.0.1:0");
    site.node("a", &counting(0..3)).succeeds();
    eventually(|| (sound.values() == [0, 1, 2]).then_some(()));
    let shows = |sample: &str| {
        let mut stream = TcpStream::connect(crate::http::address(&server)).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap().contains(sample).then_some(())
    };
    for sample in [
        r#"webhook_healthy{webhook="moved",log="readings"} 0"#,
        r#"webhook_healthy{webhook="sound",log="events"} 1"#,
        r#"backlog_events{output="webhook:hanging"} 2"#,
        r#"backlog_readings{output="webhook:hanging"} 3"#,
        r#"backlog_readings{output="webhook:sound"} 0"#,
    ] {
        eventually(|| shows(sample));
    }
    assert!(
        server.stderr().contains("no redirect is followed")
            && !server.stderr().contains("private-path")
    );

    site.node("a", &counting(3..5)).succeeds();
    moved.answer(200);
    eventually(|| (moved.values() == [0, 1, 2, 3, 4]).then_some(()));
    moved.wait_for("first_seen");
    let requests = moved.requests();
    assert!(requests.iter().all(|it| it.headers["POST"].starts_with("/private-path")));
    let ids = |status| {
        BTreeSet::from_iter(
            requests.iter().filter(|it| it.status == status).map(|it| &it.headers["webhook-id"]),
        )
    };
    assert!(ids(307).is_subset(&ids(200)));
}

#[test]
#[ignore = "needs openssl"]
fn openssl_verifies_the_signature_of_each_secret_in_the_file() {
    let receiver = Receiver::answering(200);
    let mut site = Site::with(&["Kühlraum"]);
    site.write(
        "fyber-data/fyber.toml",
        format!("[webhooks.a]\nurl = '{}'\nsecret_file = 's'", receiver.url),
    );
    assert!(
        site.object("config check")["warnings"][0].as_str().unwrap().contains("cannot deliver")
    );
    let _server = site.serve();
    site.write("fyber-data/s", format!("\u{feff}whsec_{}\r\n{SECRET}\r\n", "A".repeat(32)));
    receiver.wait_for("enrolled");

    let Request { headers, body, .. } = receiver.requests().remove(0);
    site.write(
        "signed",
        format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]),
    );
    let script = format!("openssl dgst -sha256 -hmac {KEY} -binary signed | base64");
    let output = Command::new("sh")
        .args(["-c", &script])
        .current_dir(site.path(""))
        .stderr(Stdio::inherit())
        .output();
    let expected = format!("v1,{}", String::from_utf8(output.unwrap().stdout).unwrap().trim());
    assert_eq!(headers["webhook-signature"].split(' ').nth(1), Some(&*expected));
}

#[test]
#[ignore = "needs openssl"]
fn a_receiver_behind_tls_gets_nothing_unless_its_certificate_is_trusted() {
    let mut site = Site::with(&["a"]);
    let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=x \
                   -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
    for name in ["right", "wrong"] {
        let arguments = format!("{request} -keyout {name}.key -out {name}.pem");
        let mut openssl = Command::new("openssl");
        openssl.args(arguments.split(' ')).current_dir(site.path("fyber-data"));
        assert!(openssl.output().unwrap().status.success());
    }
    let chain = vec![CertificateDer::from_pem_file(site.path("fyber-data/right.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(site.path("fyber-data/right.key")).unwrap();
    #[allow(deprecated, reason = "the gateway has this provider too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key);
    let config = Arc::new(config.unwrap());
    let [trusted, doubted] = [config.clone(), config].map(|config| {
        Receiver::behind(200, move |stream| {
            StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream)
        })
    });
    let tables =
        trusted.table("a", "ca_file = 'right.pem'") + &doubted.table("b", "ca_file = 'wrong.pem'");
    site.write("fyber-data/fyber.toml", tables.replace("http:", "https:"));
    let server = site.serve();
    trusted.wait_for("enrolled");
    eventually(|| server.stderr().contains("certificate").then_some(()));
    assert!(doubted.requests().is_empty());
}

#[test]
fn a_webhook_that_could_not_work_is_refused_by_name() {
    let site = Site::with(&[]);
    let secret = format!("secret = '{SECRET}'");
    for (url, rest, cause) in [
        ("ftp://x/", &*secret, "expected a URL"),
        ("x.example/hook", &secret, "expected a URL"),
        ("https://me:pass@x/", &secret, "no user name"),
        ("https://x:99999/", &secret, "port"),
        ("https://x/", "", "either `secret` or `secret_file`"),
        ("https://x/", "secret = 'hunter2'", "24 to 64 random bytes"),
        ("https://x/", &format!("{secret}\nkinds = ['overdew']"), "overdew"),
        ("https://x/", &format!("{secret}\nevents = false"), "neither"),
        ("https://x/", &format!("{secret}\nreading = true"), "did you mean `readings`"),
    ] {
        site.write("draft.toml", format!("[webhooks.a]\nurl = '{url}'\n{rest}"));
        site.start("config check --file draft.toml").fails(cause);
    }
    site.write("draft.toml", format!("[webhooks]\n{secret}"));
    site.start("config check --file draft.toml").fails("line 2: invalid type: text, expected");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_two_gateways_one_delivers_and_the_other_takes_over() {
    assert!(test_database().is_some());
    let (receiver, mut site) = (Receiver::answering(200), Site::with(&["a"]));
    site.write("fyber-data/fyber.toml", receiver.table("all", ""));
    let first = site.serve();
    receiver.wait_for("enrolled");
    Command::new("cp")
        .args(["-r", "fyber-data", "second"])
        .current_dir(site.path(""))
        .status()
        .unwrap();
    let second = site.start("serve --dir second --listen 127.0.0.1:0");
    eventually(|| second.stderr().contains("stands by").then_some(()));
    site.run("device suspend a");
    site.run("device resume a");
    receiver.wait_for("resumed");
    assert_eq!(receiver.accepted().len(), 3);

    drop(first);
    site.run("device revoke a");
    receiver.wait_for("revoked");
}
