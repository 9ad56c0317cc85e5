//! The throw-away cluster of `scripts/test-postgres`, as its administrator sees it.

use std::path::PathBuf;
use std::process::Command;

pub(super) fn folder() -> PathBuf {
    let control = std::env::var_os("FYBER_TEST_PG_CTL").expect("run scripts/test-postgres");
    PathBuf::from(control).parent().unwrap().to_owned()
}

/// The URL's password and port.
pub(super) fn login(url: &str) -> (&str, &str) {
    let parts: Vec<_> = url.split([':', '@', '/']).collect();
    (parts[4], parts[6])
}

/// Runs `sql` in the tests' database as `user`, and returns what it prints, an error too.
pub(super) fn psql(user: &str, sql: &str) -> String {
    let url =
        std::env::var("FYBER_TEST_DATABASE").unwrap().replacen("//fyber", &format!("//{user}"), 1);
    let output = Command::new("psql").args(["-XAtq", &url, "-c", sql]).output().expect("psql");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned()
}
