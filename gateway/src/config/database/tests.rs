use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio_postgres::config::SslMode;

use super::*;

/// `variables` are `NAME=VALUE`, with spaces between them.
fn within(url: &str, variables: &str) -> Result<Database> {
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    Database::within(url, &|name| pairs.clone().find(|it| it.0 == name).map(|it| it.1.into()))
}

#[test]
fn a_url_prints_without_its_password() {
    for (url, shown) in [
        (" postgres://ann:73519@db/fleet\n", "postgres://ann@db:5432/fleet"),
        ("POSTGRESQL://db:1,[::1]:2/f?password=73519", "postgres://db:1,[::1]:2/f"),
        (
            "postgres://a:7%40351%2F9@db/f?schema=x&sslmode=require",
            "postgres://a@db:5432/f?schema=x",
        ),
        ("postgres:///f?host=a&port=1&host=b&port=2", "postgres://a:1,b:2/f"),
        ("postgres://db/f?port=7", "postgres://db:7/f"),
        ("postgres://a,b:7/f", "postgres://a:5432,b:7/f"),
        ("postgres:///f?host=/run/pg&port=7", "postgres://%2Frun%2Fpg:7/f"),
    ] {
        let database = within(url, "").unwrap();
        assert_eq!([format!("{database}"), format!("{database:?}")], [shown; 2]);
    }
}

#[test]
fn errors_give_the_cause_but_no_password() {
    for (url, cause) in [
        ("mysql://ann:73519@db/f", "must begin with"),
        ("host=db password=73519", "must begin with"),
        ("postgres://ann:x@73519@db/f", "%40"),
        ("postgres://ann:73519/x@db/f", "%2F"),
        ("postgres://db/f?password=73519@x", "%40"),
        ("postgres://ann:73519/f", "bad port"),
        ("postgres://db/f?password=x&73519=y", "unknown option"),
        ("postgres://db/f?sslmode=73519", "needs an sslmode"),
        ("postgres://db/f?sslmode=verify-ca", "sslrootcert"),
        ("postgres://db/f?port=1,2", "one port for each host"),
        ("postgres://db/f?sslcrl=73519", "`sslcrl`, which is not supported"),
        ("postgres://db/f?sslmode=", "needs an sslmode"),
        ("postgres://db/f?ssl%6dode=x", "needs an sslmode"),
        ("postgres://db/f?sslkey=k", "both"),
        ("postgres://db/f?schema=a%22b", "schema"),
    ] {
        let message = within(url, "").unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("73519"), "{message}");
    }
}

#[test]
fn the_environment_fills_in_what_the_url_leaves_open() {
    use {SslMode::*, Trust::*};
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".postgresql")).unwrap();
    std::fs::write(home.path().join(".postgresql/root.crt"), "").unwrap();
    for (query, variables, expected) in [
        ("", "", (Prefer, Anyone)),
        ("", "PGSSLMODE=verify-full", (Require, AuthorityAndName)),
        ("sslmode=require", "PGSSLMODE=disable", (Require, Anyone)),
        ("sslmode=require", "PGSSLROOTCERT=ca.pem", (Require, Authority)),
        ("sslrootcert=ca.pem", "PGSSLMODE=prefer", (Require, AuthorityAndName)),
        ("", "PGSSLROOTCERT=system", (Require, AuthorityAndName)),
        ("sslmode=verify-ca", &format!("HOME={}", home.path().display()), (Require, Authority)),
    ] {
        let database = within(&format!("postgres://db/f?{query}"), variables).unwrap();
        assert_eq!((database.tls().mode, database.tls().trust), expected, "{query} {variables}");
    }
    let shown = |url| within(url, "PGHOST=h PGPORT=7 PGUSER=u PGDATABASE=d").unwrap().to_string();
    assert_eq!(
        ["postgres://", "postgres://a@b:1/c"].map(shown),
        ["postgres://u@h:7/d", "postgres://a@b:1/c"]
    );

    let local = within("postgres:///f", "PGSSLMODE=verify-full").unwrap();
    assert_eq!(local.config(&local.hosts()[0], Path::new("")).0.get_ssl_mode(), Disable);
    for variable in ["PGSSLMODE=strict", "PGSERVICE=a", "PGSSLCRL=a", "PGGSSENCMODE=require"] {
        let message = within("postgres://db/f", variable).unwrap_err().to_string();
        assert!(message.contains(variable.split('=').next().unwrap()), "{message}");
    }
}

#[test]
fn the_password_file_is_read_as_libpq_reads_it() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".pgpass");
    let lines = "#*:*:*:*:comment\r\nb:*:f:ann:se\\:c\\\\ret:more\r\nlocalhost:5432:*:ann:local\n\\*:*:*:*:star\n*:*:*:ann:other";
    std::fs::write(&file, lines).unwrap();
    let password = |url: &str, mode| {
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        let database = within(url, &format!("HOME={}", home.path().display())).unwrap();
        let (config, fault) = database.config(&database.hosts()[0], Path::new(""));
        let found = config.get_password().map(|it| String::from_utf8_lossy(it).into_owned());
        found.or(fault.map(|fault| fault.to_string())).unwrap_or_default()
    };
    for (url, expected) in [
        ("ann@b/f", r"se:c\ret"),
        ("ann@b/g", "other"),
        ("ann@/f", "local"),
        ("bob@b/f", ""),
        ("ann:own@b/f", "own"),
    ] {
        assert_eq!(password(&format!("postgres://{url}"), 0o600), expected);
    }
    assert!(password("postgres://ann@b/f", 0o644).contains("chmod 600"));
}
