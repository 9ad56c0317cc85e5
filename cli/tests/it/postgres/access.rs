//! What stands between a gateway and its tables: passwords, hosts, poolers and rights.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::cluster::{login, psql};
use super::empty_database;
use crate::site::{Process, Site, counting, eventually};

#[test]
#[ignore = "needs scripts/test-postgres"]
fn the_password_may_be_in_a_file() {
    let (site, url) = (Site::empty(), empty_database());
    let (password, port) = login(&url);
    site.write(".pgpass", format!("127.0.0.1:{port}:fyber:*:{password}\n"));
    let init = |variable, value: &str, mode| {
        fs::set_permissions(site.path(".pgpass"), PermissionsExt::from_mode(mode)).unwrap();
        let line = format!("init --database {}", url.replace(&format!(":{password}"), ""));
        site.start_with(&line, |command| command.env(variable, value))
    };
    init("HOME", site.path("").to_str().unwrap(), 0o644).fails("chmod 600");
    init("PGPASSFILE", ".pgpass", 0o600).succeeds();
}

#[test]
#[ignore = "needs scripts/test-postgres"]
fn a_host_that_hangs_does_not_keep_the_next_from_being_tried() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", silent.local_addr().unwrap());
    Site::empty().run(&format!(
        "init --database {}&connect_timeout=2",
        empty_database().replace('@', &hosts)
    ));
}

#[test]
#[ignore = "needs scripts/test-postgres"]
fn a_pooler_serves_only_in_session_mode_and_is_left_as_it_was() {
    let (mut site, url) = (Site::empty(), empty_database());
    let (password, port) = login(&url);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let pools = ["session", "transaction", "statement"]
        .map(|mode| format!("{mode} = host=127.0.0.1 port={port} dbname=fyber pool_mode={mode}\n"));
    let settings = format!(
        "[databases]\n{}[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
         auth_type = plain\nauth_file = users\n",
        pools.concat(),
        address.port(),
    );
    site.write("pgbouncer.ini", settings);
    site.write("users", format!("\"fyber\" \"{password}\""));
    fs::set_permissions(site.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new("/usr/sbin/pgbouncer");
    command.current_dir(site.path("")).arg("pgbouncer.ini");
    // It refuses to run as root.
    command.args(rustix::process::geteuid().is_root().then_some("--user=postgres"));
    let _pooler = Process::start(command, |command| command);
    eventually(|| TcpStream::connect(address).ok());

    let through =
        |mode| url.replace(&format!("{port}/fyber"), &format!("{}/{mode}", address.port()));
    for mode in ["transaction", "statement"] {
        site.start(&format!("init --database {}", through(mode))).fails("pool_mode = session");
    }
    let next_client = through("transaction").split_once('?').unwrap().0.to_owned();
    let shown =
        Command::new("psql").args(["-XAt", &next_client, "-c", "SHOW enable_seqscan"]).output();
    assert_eq!(shown.unwrap().stdout, b"on\n");

    site.run(&format!("init --database {}", through("session")));
    site.run("device add a --out a.cred");
    let _server = site.serve();
    site.node("a", &counting(0..2)).succeeds();
    assert_eq!(site.values("a"), [0, 1]);
}

#[test]
#[ignore = "needs scripts/test-postgres"]
fn a_role_that_only_reads_gets_no_tickets() {
    let (mut site, url) = (Site::empty(), empty_database());
    let ((password, _), (_, schema)) = (login(&url), url.split_once("schema=").unwrap());
    let reader = format!("reader_{schema}");
    let setup = format!(
        "CREATE USER {reader} PASSWORD '{password}'; CREATE SCHEMA {schema} AUTHORIZATION fyber;
         GRANT USAGE ON SCHEMA {schema} TO {reader};
         ALTER DEFAULT PRIVILEGES FOR ROLE fyber IN SCHEMA {schema} GRANT SELECT ON TABLES TO {reader}"
    );
    assert_eq!(psql("admin", &setup), "");
    site.run(&format!("init --database {url}"));
    site.run("device add a --out a.cred");
    let _server = site.serve();
    site.node("a", &counting(0..2)).succeeds();

    let count = |user, table| psql(user, &format!("SELECT count(*) FROM {schema}.{table}"));
    assert_eq!([count(&reader, "named_readings"), count("fyber", "tickets")], ["2", "1"]);
    assert!(count(&reader, "tickets").contains("permission denied"));
    assert_eq!(psql("admin", &format!("GRANT pg_read_all_data TO {reader}")), "");
    assert_eq!(count(&reader, "tickets"), "0");
}
