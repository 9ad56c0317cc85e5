//! `fyber.toml`, read strictly: a misspelt key is an error, never a silent default.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fyber_proto::Suite;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, DEFAULT_PORT, MAX_ADDRESSES, find_class, hint};
use crate::core::Class;
use crate::{Error, Result};

const MAX_LIMIT: usize = 1 << 24;
const MIN_STORE_SIZE: u64 = 1_000_000;
#[cfg(feature = "webhooks")]
const MAX_WEBHOOKS: usize = 64;
const MIN_EVENTS: usize = 1000;
const YEAR: Duration = Duration::from_secs(366 * 86_400);

/// Parses and checks `text`. An error names `path` and the line.
pub(super) fn parse(text: &str, path: &Path) -> Result<Config> {
    let file = toml::from_str::<File>(text)
        .map_err(|error| Fault { at: error.span(), cause: explain(error.message()) });
    file.and_then(File::check).map_err(|Fault { at, cause }| {
        let line = at.map(|at| 1 + text.bytes().take(at.start).filter(|&b| b == b'\n').count());
        let unseen = line.and_then(|line| text.lines().nth(line - 1)).and_then(unseen_character);
        Error::bad_file(path, line, cause + &unseen.unwrap_or_default())
    })
}

/// Text that is pasted from a web page has characters that an editor does not show.
fn unseen_character(line: &str) -> Option<String> {
    let is_unseen = |&c: &char| {
        c.is_whitespace() && !c.is_ascii()
            || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}')
    };
    let found = line.chars().find(is_unseen)?;
    let kind = if found == '\u{a0}' { "a no-break space" } else { "an invisible character" };
    Some(format!(" (the line has {kind}, U+{:04X}; type it again)", u32::from(found)))
}

/// Puts the parser's message in a user's terms.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            format!("unknown key `{key}`; {}", hint(key, &quoted.collect::<Vec<_>>()))
        }
        // Text in the wrong place may be a secret.
        _ if message.starts_with("invalid type: string") => {
            let expected = message.rsplit_once(", expected").map_or("", |(_, rest)| rest);
            explain(&format!("invalid type: text, expected{expected}"))
        }
        _ => message
            .replace("missing field", "missing key")
            .replace("expected a sequence", "expected a list in square brackets")
            .replace("expected a string", "expected text in quotes")
            .replace("expected usize", "expected a whole number"),
    }
}

struct Fault {
    at: Option<Range<usize>>,
    cause: String,
}

fn fault<T>(value: &Spanned<T>, cause: impl ToString) -> Fault {
    Fault { at: Some(value.span()), cause: cause.to_string() }
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    listen: Option<Spanned<Vec<Text>>>,
    database: Option<Text>,
    default_class: Option<Text>,
    #[serde(default)]
    classes: BTreeMap<Text, ClassTable>,
    #[serde(default)]
    retention: RetentionTable,
    #[serde(default)]
    events: EventsTable,
    #[serde(default)]
    updates: UpdatesTable,
    #[cfg(feature = "webhooks")]
    #[serde(default)]
    webhooks: BTreeMap<Text, super::WebhookConfig>,
    #[cfg(not(feature = "webhooks"))]
    #[serde(default, rename = "webhooks")]
    _webhooks: serde::de::IgnoredAny,
    #[cfg(feature = "mqtt")]
    mqtt: Option<Spanned<super::MqttConfig>>,
    #[cfg(not(feature = "mqtt"))]
    #[serde(default, rename = "mqtt")]
    _mqtt: serde::de::IgnoredAny,
    #[serde(default)]
    limits: LimitsTable,
    #[cfg(feature = "http")]
    #[serde(default)]
    http: super::HttpConfig,
    #[cfg(not(feature = "http"))]
    #[serde(default, rename = "http")]
    _http: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [classes.standard]")]
struct ClassTable {
    suites: Spanned<Vec<Text>>,
    rekey_interval: Option<Text>,
    full_interval: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "the table [retention]")]
struct RetentionTable {
    max_age: Option<Text>,
    max_size: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "the table [events]")]
struct EventsTable {
    max_age: Option<Text>,
    max_count: Option<Spanned<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "the table [updates]")]
struct UpdatesTable {
    max_size: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "the table [limits]")]
struct LimitsTable {
    cookie_threshold: Option<Spanned<usize>>,
    handshakes: Option<Spanned<usize>>,
    jobs: Option<Spanned<usize>>,
    computations: Option<Spanned<usize>>,
    device_rate: Option<Spanned<usize>>,
}

impl File {
    fn check(self) -> Result<Config, Fault> {
        let mut config = Config::default();
        #[cfg(feature = "http")]
        config.http.clone_from(&self.http);
        if let Some(listen) = &self.listen {
            config.listen = list(listen, MAX_ADDRESSES, address)?;
        }
        if let Some(url) = &self.database {
            config.database = Some(url.get_ref().parse().map_err(|cause| fault(url, cause))?);
        }
        if !self.classes.is_empty() {
            let class =
                |(name, table): (_, &ClassTable)| Ok((table_name(name, "class")?, table.check()?));
            config.classes = self.classes.iter().map(class).collect::<Result<_, _>>()?;
        }
        if let Some(name) = &self.default_class {
            let found = find_class(&config.classes, name.get_ref()).map_err(|e| fault(name, e))?;
            config.default_class = found.0.to_owned();
        } else if !config.classes.contains_key(&config.default_class) {
            let cause = "no class is named `standard`, so set `default_class`".to_owned();
            return Err(Fault { at: None, cause });
        }
        #[cfg(feature = "mqtt")]
        if let Some(table) = &self.mqtt {
            table.get_ref().check().map_err(|cause| fault(table, cause))?;
            config.mqtt.clone_from(table.get_ref());
        }
        let RetentionTable { max_age, max_size } = &self.retention;
        config.retention.max_age = max_age.as_ref().map(|t| duration(t, 100 * YEAR)).transpose()?;
        config.retention.max_size = max_size.as_ref().map(size).transpose()?;
        if let Some(text) = &self.events.max_age {
            config.events.max_age = duration(text, 100 * YEAR)?;
        }
        if let Some(count) = &self.events.max_count {
            if *count.get_ref() < MIN_EVENTS {
                return Err(fault(count, format!("expected at least {MIN_EVENTS}")));
            }
            config.events.max_count = *count.get_ref() as u64;
        }
        #[cfg(feature = "webhooks")]
        for (name, webhook) in &self.webhooks {
            webhook.check().map_err(|cause| fault(name, cause))?;
            config.webhooks.insert(table_name(name, "webhook")?, webhook.clone());
            if config.webhooks.len() > MAX_WEBHOOKS {
                return Err(fault(name, format!("there can be {MAX_WEBHOOKS} webhooks")));
            }
        }
        if let Some(text) = &self.updates.max_size {
            config.updates.max_size = size(text)?;
        }
        for (value, least, limit) in [
            (self.limits.cookie_threshold, 0, &mut config.limits.cookie_threshold),
            (self.limits.handshakes, 1, &mut config.limits.handshakes),
            (self.limits.jobs, 1, &mut config.limits.jobs),
            (self.limits.computations, 1, &mut config.limits.computations),
            (self.limits.device_rate, 1, &mut config.limits.device_rate),
        ] {
            let Some(value) = value else { continue };
            if !(least..=MAX_LIMIT).contains(value.get_ref()) {
                return Err(fault(&value, format!("expected {least} to {MAX_LIMIT}")));
            }
            *limit = value.into_inner();
        }
        Ok(config)
    }
}

impl ClassTable {
    fn check(&self) -> Result<Arc<Class>, Fault> {
        let mut class = Class::new(list(&self.suites, Suite::ALL.len(), suite)?);
        if let Some(text) = &self.rekey_interval {
            class.rekey_interval = duration(text, YEAR)?;
        }
        if let Some(text) = &self.full_interval {
            class.full_interval = duration(text, YEAR)?;
        }
        Ok(Arc::new(class))
    }
}

fn list<T: PartialEq>(
    texts: &Spanned<Vec<Text>>,
    limit: usize,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Fault> {
    if !(1..=limit).contains(&texts.get_ref().len()) {
        return Err(fault(texts, format!("this list must have 1 to {limit} entries")));
    }
    let mut items = Vec::new();
    for text in texts.get_ref() {
        let item = parse(text.get_ref().trim()).map_err(|cause| fault(text, cause))?;
        if items.contains(&item) {
            return Err(fault(text, format!("{:?} is listed twice", text.get_ref())));
        }
        items.push(item);
    }
    Ok(items)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| {
        format!(
            "{text:?} is not an IP address and a port, such as \"0.0.0.0:{DEFAULT_PORT}\" or \
             \"[::]:{DEFAULT_PORT}\""
        )
    })
}

fn suite(text: &str) -> Result<Suite, String> {
    text.parse().map_err(|_| {
        let names: Vec<_> = Suite::ALL.iter().map(|suite| suite.name()).collect();
        format!("unknown suite {text:?}; {}", hint(text, &names))
    })
}

fn table_name(name: &Text, of: &str) -> Result<String, Fault> {
    let text = name.get_ref();
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if !(1..=32).contains(&text.len()) || !text.bytes().all(allowed) {
        return Err(fault(name, format!("a {of}'s name has 1 to 32 of a-z, 0-9, `-` and `_`")));
    }
    Ok(text.clone())
}

fn duration(value: &Text, longest: Duration) -> Result<Duration, Fault> {
    let text = value.get_ref().trim();
    // To the parser `m` is a minute and `M` a month. Guessing wrong would delete readings.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
        return Err(fault(value, format!("{text:?} is ambiguous; write `min` or `months`")));
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if (Duration::from_secs(1)..=longest).contains(&duration) => Ok(duration),
        Ok(_) => {
            let days = longest.as_secs() / 86_400;
            Err(fault(value, format!("{text:?} is not between a second and {days} days")))
        }
        Err(_) => {
            Err(fault(value, format!("{text:?} is not a duration such as \"12h\" or \"30d\"")))
        }
    }
}

fn size(value: &Text) -> Result<u64, Fault> {
    let text = value.get_ref().trim();
    let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&size| size >= MIN_STORE_SIZE).ok_or_else(|| {
        fault(
            value,
            format!("{text:?} is not a size of at least 1MB, such as \"500MB\" or \"20GB\""),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{DEFAULT_FILE, Retention};

    fn parse(text: &str) -> Result<Config> {
        super::parse(text, Path::new("fyber.toml"))
    }

    #[test]
    fn the_default_file_and_its_comments_state_the_defaults() {
        assert_eq!(parse(DEFAULT_FILE).unwrap(), Config::default());
        assert_eq!(parse("").unwrap(), Config::default());

        let uncomment = |line: &'static str| match line.contains(" = ") {
            true => line.trim_start_matches("# "),
            false => line,
        };
        // The settings of the outputs that follow are examples, which their own tests read.
        let (others, _) = DEFAULT_FILE.split_once("# [webhooks.").unwrap();
        let others = others.lines().filter(|it| cfg!(feature = "postgres") || !it.contains("://"));
        let all = others.map(uncomment).collect::<Vec<_>>().join("\n");
        let max_age = Some(Duration::from_secs(365 * 86_400));
        let retention = Retention { max_age, max_size: Some(20_000_000_000) };
        let database = "postgres://fyber@db.example/fyber?sslmode=verify-full".parse().ok();
        #[cfg_attr(not(feature = "http"), expect(unused_mut))]
        let mut expected = Config { retention, database, ..Config::default() };
        #[cfg(feature = "http")]
        expected.http.listen.replace("127.0.0.1:7580".parse().unwrap());
        assert_eq!(parse(&all).unwrap(), expected);
    }

    #[test]
    fn errors_give_line_cause_and_suggestion() {
        for (text, expected) in [
            ("\nlisen = []", "line 2: unknown key `lisen`; did you mean `listen`?"),
            ("[limits]\nx = 1", "line 2: unknown key `x`; expected one of cookie_threshold,"),
            ("listen = \"[::]:1\"", "expected a list in square brackets"),
            ("listen = []", "line 1: this list must have 1 to 64 entries"),
            ("listen = [\n\"localhost:1\"]", "line 2: \"localhost:1\" is not an IP address"),
            ("[classes.a]\nsuites = [\"kyber576\"]", "did you mean `fyber576`?"),
            ("[classes.a]\nsuites = [\"fyber576\", \"FYBER576\"]", "listed twice"),
            ("[classes.a]\nsuites = [\"fyber576\"]", "set `default_class`"),
            ("\n[classes.A]\nsuites = [\"fyber576\"]", "line 2: a class's name has"),
            ("\n[classes.a]", "line 2: missing key `suites`"),
            ("default_class = \"standart\"", "did you mean `standard`?"),
            ("[retention]\nmax_age = \"6m\"", "line 2: \"6m\" is ambiguous"),
            ("[retention]\nmax_age = \"0s\"", "not between a second and"),
            ("[retention]\nmax_age = \"30\"", "not a duration"),
            ("[retention]\nmax_size = \"20\"", "at least 1MB"),
            ("[retention]\nmax_size = \"1,5GB\"", "not a size"),
            ("[updates]\nmax_size = \"lots\"", "line 2: \"lots\" is not a size"),
            ("[limits]\njobs = 0", "line 2: expected 1 to"),
            ("[limits]\n\njobs = ", "line 3: "),
            ("default_class\u{a0}= \"standard\"", "a no-break space, U+00A0"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with("fyber.toml") && message.contains(expected), "{message}");
        }
    }
}
