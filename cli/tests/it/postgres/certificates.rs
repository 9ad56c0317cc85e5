//! TLS, with certificates that are made as PostgreSQL's manual shows.

use std::fs;
use std::process::Command;

use super::cluster::{self, login, psql};
use super::empty_database;
use crate::site::{Site, eventually};

fn openssl(site: &Site, line: &str) {
    let output = Command::new("openssl")
        .args(line.split(' '))
        .current_dir(site.path("fyber-data"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Writes NAME.key and NAME.crt. Without `extensions` an older OpenSSL makes version 1.
fn certify(site: &Site, name: &str, subject: &str, issuer: Option<&str>, extensions: &str) {
    let key = if name == "client" { "rsa:2048" } else { "ec -pkeyopt ec_paramgen_curve:P-256" };
    let request =
        format!("req -new -nodes -text -newkey {key} -keyout {name}.key -subj /CN={subject}");
    let Some(issuer) = issuer else {
        return openssl(site, &format!("{request} -x509 -out {name}.crt"));
    };
    openssl(site, &format!("{request} -out request"));
    site.write("fyber-data/extensions", extensions);
    let more = if extensions.is_empty() { "" } else { " -extfile extensions" };
    openssl(
        site,
        &format!(
            "x509 -req -in request -text -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial -out {name}.crt{more}"
        ),
    );
}

/// Has the server show this chain, and returns once it does.
fn serve(site: &Site, chain: &[&str], newest_version: &str) {
    let read = |name, kind| site.read(&format!("fyber-data/{name}.{kind}"));
    let write = |name, bytes: Vec<u8>| fs::write(cluster::folder().join(name), bytes).unwrap();
    write("server.crt", chain.iter().flat_map(|name| read(name, "crt")).collect());
    write("server.key", read(&chain[0], "key"));
    write("clients.crt", read(&"root", "crt"));
    let loaded = || psql("admin", "SELECT pg_conf_load_time()");
    let before = loaded();
    psql("admin", &format!("ALTER SYSTEM SET ssl_max_protocol_version = '{newest_version}'"));
    psql("admin", "SELECT pg_reload_conf()");
    eventually(|| (loaded() != before).then_some(()));
}

/// It is one test, since the server shows one certificate at a time.
#[test]
#[ignore = "needs scripts/test-postgres"]
fn certificates_are_checked_as_libpq_checks_them() {
    let (site, url) = (Site::empty(), empty_database());
    site.run(&format!("init --database {url}&sslmode=require"));
    let by_name = url.replace("@127.0.0.1", "@db.example") + "&hostaddr=127.0.0.1";
    let status =
        |url: &str, options: &str| site.start(&format!("status --database {url}&{options}"));
    for (name, subject, issuer, extensions) in [
        ("root", "root", None, ""),
        ("impostor", "root", None, ""),
        ("middle", "middle", Some("root"), "basicConstraints=CA:TRUE"),
        ("own", "db.example", None, ""),
        ("old", "db.example", Some("root"), ""),
        ("deep", "*.example", Some("middle"), ""),
        ("plain", "db.example", Some("middle"), "basicConstraints=CA:FALSE"),
        ("named", "db.example", Some("root"), "subjectAltName=DNS:other.example"),
        ("forged", "db.example", Some("named"), ""),
        ("client", "certified", Some("root"), ""),
    ] {
        certify(&site, name, subject, issuer, extensions);
    }

    for (chain, root, version) in [
        (&["own"][..], "own", "TLSv1.3"),
        (&["old"], "root", "TLSv1.3"),
        (&["old"], "root", "TLSv1.2"),
        (&["deep", "middle"], "middle", "TLSv1.3"),
        (&["plain", "middle"], "root", "TLSv1.3"),
    ] {
        serve(&site, chain, version);
        status(&by_name, &format!("sslmode=verify-full&sslrootcert={root}.crt")).succeeds();
        status(&url, &format!("sslmode=verify-ca&sslrootcert={root}.crt")).succeeds();
        status(&url, "sslmode=require&channel_binding=require").succeeds();
        status(&url, &format!("sslrootcert={root}.crt")).fails("not valid for name");
        status(&by_name, "sslrootcert=impostor.crt").fails("sslrootcert");
    }
    serve(&site, &["forged"], "TLSv1.3");
    status(&by_name, "sslrootcert=named.crt").fails("sslrootcert");
    serve(&site, &["named"], "TLSv1.3");
    status(&by_name, "sslrootcert=root.crt").fails("not valid for name");
    status(&url, "sslmode=verify-ca&sslrootcert=none.pem").fails("none.pem");

    serve(&site, &["old"], "TLSv1.3");
    let inheriting = |variables: &[(&str, &str)]| {
        let line = format!("status --database {by_name}");
        site.start_with(&line, |command| command.envs(variables.iter().copied()))
    };
    inheriting(&[("PGSSLMODE", "verify-full")]).fails("sslrootcert");
    inheriting(&[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "fyber-data/root.crt")])
        .succeeds();

    let certified = url.replace(&format!("fyber:{}", login(&url).0), "certified");
    status(&certified, "sslcert=client.crt&sslkey=client.key").succeeds();
    status(&certified, "sslmode=require").fails("client certificate");
    status(&certified, "sslcert=named.crt&sslkey=client.key")
        .fails("cannot be used with the certificate");
}
