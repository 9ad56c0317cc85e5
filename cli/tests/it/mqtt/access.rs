use std::fs;

use rustix::process::Signal;

use super::broker::{Broker, run};
use super::{configure, logs};
use crate::site::{Site, counting};

const PASSWORD: &str = "se@same/#1";

/// Writes NAME.key and NAME.pem, for 127.0.0.1 and signed by `authority` if there is one.
fn certify(broker: &Broker, name: &str, authority: Option<&str>) {
    let signed = authority.map_or(String::new(), |ca| {
        format!(
            "-CA {ca}.pem -CAkey {ca}.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE"
        )
    });
    let request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    run(
        broker.folder.path(),
        &format!("{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {signed}"),
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn tls_and_passwords_are_checked_and_no_password_is_logged() {
    let mut broker = Broker::new();
    for (name, ca) in
        [("ca", None), ("other", None), ("broker", Some("ca")), ("client", Some("ca"))]
    {
        certify(&broker, name, ca);
    }
    run(broker.folder.path(), &format!("mosquitto_passwd -b -c passwords ann {PASSWORD}"));
    broker.start(
        "password_file passwords\ncafile ca.pem\ncertfile broker.pem\nkeyfile broker.key\n\
         require_certificate true",
    );
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["a"]);
    for name in ["ca.pem", "other.pem", "client.pem", "client.key"] {
        fs::copy(broker.folder.path().join(name), site.path("fyber-data").join(name)).unwrap();
    }
    let files = |ca| {
        format!("ca_file = '{ca}.pem'\ncertificate_file = 'client.pem'\nkey_file = 'client.key'\n")
    };
    let port = broker.port;
    for (address, ca, expected) in [
        (format!("{PASSWORD}@127.0.0.1"), "other", "UnknownIssuer"),
        (format!("{PASSWORD}@localhost"), "ca", "not valid for name"),
        (format!("{PASSWORD}x@127.0.0.1"), "ca", "check the user name and the password"),
        (format!("{PASSWORD}@127.0.0.1"), "ca", "MQTT: connected"),
    ] {
        configure(&site, &format!("mqtts://ann:{address}:{port}"), &files(ca));
        let server = site.serve();
        logs(&server, expected);
        assert!(!server.stderr().contains("same/"));
    }

    // The file is read again for each try.
    let login = "username = 'ann'\npassword_file = 'password'";
    configure(&site, &format!("mqtts://127.0.0.1:{port}"), &(files("ca") + login));
    site.write("fyber-data/password", "wrong");
    let server = site.serve();
    logs(&server, "check the user name");
    site.write("fyber-data/password", format!("\u{feff}{PASSWORD}\r\n"));
    site.node("a", &counting([5])).succeeds();
    assert_eq!(watcher.distinct_values(1), [5]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_reading_that_the_broker_refuses_is_not_lost() {
    let mut broker = Broker::new();
    let rules = broker.folder.path().join("rules");
    fs::write(&rules, "topic fyber/status\ntopic fyber/commands/+\ntopic fyber/results/+\n")
        .unwrap();
    broker.start("acl_file rules");
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let server = site.serve();
    site.node("a", &counting(0..50)).succeeds();
    logs(&server, r#"refused "fyber/readings/a/n" (NotAuthorized)"#);
    broker.publish("fyber/commands/a", "commands still work");
    watcher.wait("fyber/results/a", 1);

    fs::write(&rules, "topic fyber/#\n").unwrap();
    broker.signal(Signal::HUP);
    assert_eq!(watcher.distinct_values(50), Vec::from_iter(0..50));
}

#[test]
fn a_bad_url_or_file_stops_the_start_but_a_missing_file_does_not() {
    let site = Site::with(&[]);
    let serve = |url: &str| site.start(&format!("serve --listen 127.0.0.1:0 --mqtt {url}"));
    let mut server = serve("mqtt://ann:sesame@127.0.0.1:port");
    server.exit();
    assert!(!server.stderr().contains("sesame"));
    server.fails("no valid port");

    site.write("fyber-data/fyber.toml", "[mqtt]\nca_file = 'ca.pem'");
    serve("mqtt://127.0.0.1:1").fails("write mqtts://");
    let without_the_file = serve("mqtts://127.0.0.1:1");
    logs(&without_the_file, "ca.pem");
    logs(&without_the_file, "listening");
    drop(without_the_file);
    site.write("fyber-data/ca.pem", "no certificate");
    serve("mqtts://127.0.0.1:1").fails("expected certificates in PEM");
}
