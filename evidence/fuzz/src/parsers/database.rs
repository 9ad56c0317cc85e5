//! The URL of a database. Nothing here connects.

use fyber_fuzz::reach;
use fyber_gateway::Database;

use crate::{Parser, texts};

pub const DATABASE: Parser = Parser {
    name: "database",
    seeds: || {
        texts(&[
            "postgres://user:PASSWORD%40@db.example:5433,[::1]/fleet?sslmode=verify-full&schema=a",
            "postgresql:///fleet?host=/run/postgresql&port=7&password=PASSWORD",
        ])
    },
    goals: &["a URL"],
    check,
};

fn check(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let show =
        |url: &str| url.parse::<Database>().map(|it| it.to_string()).map_err(|it| it.to_string());
    if show(text).is_ok() {
        reach("a URL");
    }
    // Whatever else the URL holds, what is shown must not depend on its password.
    let [one, other] = ["s3cret", "h1dden"].map(|password| {
        [
            format!("postgres://user:{password}@{text}"),
            format!("postgres://host/name?password={password}&{text}"),
        ]
        .map(|url| show(&url))
    });
    assert_eq!(one, other, "a password is shown");
}
