//! `setting`.

use anyhow::{Context, Result};
use fyber::input::number::Number;
use fyber::output::Columns;
use fyber_gateway::{Gateway, SettingInfo, SettingQuery, SettingState, Tag, Target, Value};
use serde_json::json;

use super::selection::{Tagged, device_name};
use crate::console::{Console, or_dash};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Set a value; a device's own wins over a tag's, and that over the one for all
    Set {
        /// Up to 32 letters, digits, `_`, `-` and `.`
        key: String,
        /// A number, true, false, or text of up to 128 bytes
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Take the value as text, whatever it looks like
        #[arg(long)]
        text: bool,
        #[command(flatten)]
        whom: Whom,
    },
    /// Take back a value, so that the next most specific applies, or the firmware's own
    Unset {
        /// The setting
        key: String,
        #[command(flatten)]
        whom: Whom,
    },
    /// Show each device's settings, and whether it has applied them
    List {
        /// Only this device's
        #[arg(long, value_name = "NAME", value_parser = device_name)]
        device: Option<String>,
        #[command(flatten)]
        tagged: Tagged,
        /// Only this setting
        #[arg(long)]
        key: Option<String>,
        /// Only those that are pending, applied or rejected
        #[arg(long)]
        state: Option<SettingState>,
    },
    /// Show the values as they were set; of two for one key, the one further down wins
    Rules,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct Whom {
    /// For this device
    #[arg(long, value_name = "NAME", value_parser = device_name)]
    device: Option<String>,
    /// For the devices that have this tag, now or later; of two tags, the one set last wins
    #[arg(long, value_name = "KEY=VALUE")]
    tag: Option<Tag>,
    /// For every device
    #[arg(long)]
    all: bool,
}

impl Whom {
    fn target(&self) -> Target {
        let device = self.device.clone().map(Target::Device);
        device.or(self.tag.clone().map(Target::Tag)).unwrap_or(Target::All)
    }
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::Set { key, value, text, whom } => {
                let value = if text { Value::Text(value) } else { parse_value(value)? };
                gateway.set_setting(&whom.target(), &key, &value)?;
                let sentence = format!("Set {key} to {} for {}.", json!(value), whom.target());
                let rule =
                    json!({ "key": key, "value": value, "device": whom.device, "tag": whom.tag });
                console.result(&rule, sentence)
            }
            Self::Unset { key, whom } => {
                let (target, removed) =
                    (whom.target(), gateway.unset_setting(&whom.target(), &key)?);
                let sentence = match removed {
                    true => format!("Unset {key} for {target}."),
                    false => format!("{key} was not set for {target}; see `fyber setting rules`."),
                };
                console.result(&json!({ "removed": removed }), sentence)
            }
            Self::List { device, tagged, key, state } => {
                let mut query = SettingQuery::default();
                (query.device, query.tags, query.key, query.state) =
                    (device, tagged.tags, key, state);
                list(gateway, query, console)
            }
            Self::Rules => {
                console.list(&gateway.setting_rules()?, ["KEY", "VALUE", "FOR"], |rule| {
                    let whom = rule.tag.as_ref().map(|tag| format!("--tag {tag}"));
                    let whom = whom.or(rule.device.as_ref().map(|name| format!("--device {name}")));
                    [
                        rule.key.clone(),
                        json!(rule.value).to_string(),
                        whom.unwrap_or("--all".into()),
                    ]
                })
            }
        }
    }
}

/// A number is one as JSON spells it, so that `007` and `1.2.3` stay text.
fn parse_value(text: String) -> Result<Value> {
    if let Ok(truth) = text.to_ascii_lowercase().parse() {
        return Ok(Value::Boolean(truth));
    }
    let is_number = text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    if !is_number {
        return Ok(Value::Text(text));
    }
    let number = Number::from_literal(text.trim_end());
    Ok(number
        .context("the value does not fit a 64-bit number; add --text to keep it as text")?
        .into())
}

fn list(gateway: &Gateway, mut query: SettingQuery, console: &mut Console) -> Result<()> {
    let mut columns = Columns::with_headings(["DEVICE", "KEY", "VALUE", "FROM", "STATE", "REASON"]);
    loop {
        let page = gateway.settings(&query)?;
        console.page(&mut columns, &page.settings, |it: &SettingInfo| {
            let (value, reason) = (json!(it.value).to_string(), or_dash(it.reason.as_ref()));
            [
                it.device.clone(),
                it.key.clone(),
                value,
                it.source.clone(),
                it.state.to_string(),
                reason,
            ]
        })?;
        if !page.more {
            return Ok(());
        }
        query.after = page.cursor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_text_unless_it_is_plainly_something_else() {
        let parse = |text: &str| parse_value(text.into()).map(|value| json!(value).to_string());
        for same in ["60", "-3", "0.5", "true", "9007199254740993"] {
            assert_eq!(parse(same).unwrap(), same);
        }
        for text in ["007", "1.2.3", "21,5", "+4", "eco", "", "NaN", "null", "-"] {
            assert_eq!(parse(text).unwrap(), format!("{text:?}"));
        }
        assert_eq!(parse("False").unwrap(), "false");
        assert!(parse("89310410106543789301").is_err() && parse("1e999").is_err());
    }
}
