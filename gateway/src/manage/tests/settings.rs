use fyber_proto::MAX_SETTINGS;
use fyber_proto::setting::{Digest, Held, Setting};

use super::*;
use crate::core::job::{Poll, ReportSettings, SettingStep};
use crate::{SettingQuery, SettingState, Target, Value};

impl Fleet {
    fn set(&mut self, target: &str, key: &str, value: i64) -> Result<()> {
        self.gateway.set_setting(&parse(target), key, &Value::Integer(value))
    }

    /// Each device's value, and where it comes from.
    fn wanted(&self) -> Vec<String> {
        let page = self.gateway.settings(&SettingQuery::default()).unwrap();
        page.settings.iter().map(|it| format!("{:?} {}", it.value, it.source)).collect()
    }

    fn is_asked_to_report(&mut self, device: usize) -> bool {
        let poll = Poll { device: row(device), address: ADDRESS, result: None, fetch: false };
        self.ask(poll).device.settings_waiting
    }

    /// Takes whatever it is told, as a node that holds nothing would.
    fn converge(&mut self, device: usize) {
        let mut held = Vec::new();
        let report = |held: &Vec<Held>| ReportSettings {
            device: row(device),
            address: ADDRESS,
            held: held.clone(),
            rejection: None,
        };
        while let SettingStep::Set(encoded) = self.ask(report(&held)) {
            assert!(self.is_asked_to_report(device));
            let key = Digest::of(Setting::parse(&encoded).unwrap().key.as_bytes());
            held.push(Held { key, content: Digest::of(&encoded), is_rejected: false });
        }
        assert!(!self.is_asked_to_report(device));
    }
}

fn parse(target: &str) -> Target {
    match target {
        "" => Target::All,
        _ => target.parse().map_or(Target::Device(target.into()), Target::Tag),
    }
}

#[test]
fn the_most_specific_value_wins_and_of_two_tags_the_one_set_last() {
    let mut fleet = Fleet::new(4);
    fleet.tag(1..4, "site=02");
    fleet.tag(2..4, "kind=pump");
    for (target, value) in [("3", 4), ("site=02", 2), ("kind=pump", 3), ("", 1)] {
        fleet.set(target, "k", value).unwrap();
    }
    assert_eq!(
        fleet.wanted(),
        ["Integer(1) all", "Integer(2) site=02", "Integer(3) kind=pump", "Integer(4) device"]
    );
    let order = fleet.gateway.setting_rules().unwrap().into_iter().map(|rule| rule.value);
    assert!(order.eq((1..=4).map(Value::Integer)));
    (0..4).for_each(|device| fleet.converge(device));

    fleet.set("site=02", "k", 2).unwrap();
    assert_eq!(fleet.wanted()[2], "Integer(2) site=02");
    assert_eq!([0, 1, 2, 3].map(|it| fleet.is_asked_to_report(it)), [false, false, true, false]);
    assert!(fleet.gateway.unset_setting(&parse("3"), "k").unwrap());
    assert!(!fleet.gateway.unset_setting(&parse("3"), "k").unwrap());
    assert_eq!(fleet.wanted()[3], "Integer(2) site=02");
}

#[test]
fn no_change_gives_a_device_more_settings_than_it_can_hold() {
    let mut fleet = Fleet::new(3);
    fleet.tag(0..1, "site=02");
    for n in 0..MAX_SETTINGS {
        fleet.set(if n < 10 { "" } else { "site=02" }, &format!("k{n}"), 1).unwrap();
    }
    fleet.set("0", "k0", 2).unwrap();
    fleet.set("1", "own", 2).unwrap();
    for target in ["", "site=02", "0"] {
        assert_refused(fleet.set(target, "surplus", 1), "\"0\" would have more than 24");
    }
    assert_refused(fleet.gateway.tag(&["1"], &[tag("site=02")], &[]), "\"1\" would have more");
    fleet.tag(2..3, "site=02");
    fleet.converge(2);

    let unused = (0..=MAX_SETTINGS).try_for_each(|n| fleet.set("no=one", &format!("k{n}"), 1));
    assert_refused(unused, "the tag no=one would have more");
}

#[test]
fn what_a_node_could_not_take_is_refused() {
    let mut fleet = Fleet::new(1);
    let mut set = |key: &str, value| fleet.gateway.set_setting(&Target::All, key, &value);
    for key in ["", "a b", "größe", &"k".repeat(33)] {
        assert_refused(set(key, Value::Boolean(true)), "a setting's key");
    }
    for value in [Value::Float(f64::NAN), Value::Text("x".repeat(129)), Value::Text("a\nb".into())]
    {
        assert_refused(set("k", value), "at most 128");
    }
    set(&"k".repeat(32), Value::Text("x".repeat(128))).unwrap();

    let mut seen = std::collections::HashMap::new();
    let mut keys = (0_u32..).map(|n| n.to_string());
    let twins =
        keys.find_map(|key| Some([seen.insert(Digest::of(key.as_bytes()).0, key.clone())?, key]));
    let [first, second] = twins.unwrap();
    set(&first, Value::Integer(1)).unwrap();
    assert_refused(set(&second, Value::Integer(1)), "by chance");
}

#[test]
fn a_list_comes_in_pages_of_whole_devices() {
    let mut fleet = Fleet::new(1100);
    fleet.set("", "a", 1).unwrap();
    fleet.set("", "b", 1).unwrap();
    fleet.converge(999);
    let mut query = SettingQuery { limit: 1050, ..SettingQuery::default() };
    let first = fleet.gateway.settings(&query).unwrap();
    query.after = first.cursor;
    let second = fleet.gateway.settings(&query).unwrap();
    assert_eq!(
        (first.settings.len(), first.more, second.settings.len(), second.more),
        (2100, true, 100, false)
    );

    let (key, state) = (Some("b".into()), Some(SettingState::Applied));
    let applied = fleet.gateway.settings(&SettingQuery { key, state, ..Default::default() });
    assert_eq!(Vec::from_iter(applied.unwrap().settings.into_iter().map(|it| it.device)), ["999"]);
}
