//! The thermometer's one setting: the seconds between its readings.

use embassy_time::Duration;
use fyber_node::Value;
use fyber_node::embassy::{Link, Setting};

use crate::Board;

/// Accepts or rejects `setting`, and returns the interval if that has changed.
pub(crate) fn apply<B: Board>(link: Link<'_>, setting: Setting<'_>) -> Option<Duration> {
    let interval = match (setting.key(), setting.value()) {
        ("interval", None) => Ok(B::INTERVAL),
        ("interval", Some(Value::Integer(seconds @ 1..=86_400))) => {
            Ok(Duration::from_secs(seconds as u64))
        }
        ("interval", _) => Err("expected 1 to 86400 whole seconds"),
        _ => Err("the only setting is 'interval'"),
    };
    setting.finish(interval.map(drop));
    interval.ok().inspect(|&it| link.set_report_interval(Some(B::report_interval(it).into())))
}
