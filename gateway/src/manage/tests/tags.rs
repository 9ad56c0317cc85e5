use super::*;
use crate::{MAX_TAGS, ReadingQuery};

#[test]
fn several_tags_must_all_match_and_are_compared_as_text() {
    let mut fleet = Fleet::new(6);
    fleet.tag(0..4, "site=02");
    fleet.tag(4..5, "site=2");
    fleet.tag(2..6, "kind=pump");
    fleet.gateway.revoke("3").unwrap();
    let select = |selector| fleet.gateway.select(&selector);
    assert_eq!(select(having(&["site=02"])).unwrap(), names(0..3));
    assert_eq!(select(having(&["site=02", "kind=pump"])).unwrap(), ["2"]);
    assert_eq!(
        select(Selector { with_revoked: true, ..having(&["site=02"]) }).unwrap(),
        names(0..4)
    );
    assert_eq!(
        select(Selector { class: Some(" Constrained".into()), ..having(&["site=2"]) }).unwrap(),
        ["4"]
    );
    assert_refused(select(having(&["Site=02"])), "no device matches");
    assert_refused(
        select(Selector { class: Some("standrad".into()), ..having(&[]) }),
        "`standard`",
    );
    let counts: Vec<_> = fleet.gateway.tags().unwrap().iter().map(|it| it.devices).collect();
    assert_eq!(counts, [4, 4, 1]);
}

#[test]
fn a_change_of_tags_is_checked_whole_and_counts_only_what_it_changes() {
    let mut fleet = Fleet::new(300);
    let (site, mut all) = ([tag("site=02")], names(0..300));
    fleet.tag(0..10, "site=02");
    all.push("nobody".into());
    assert_refused(fleet.gateway.tag(&all, &site, &[]), "nobody");
    all[300] = "0".into();
    assert_eq!(fleet.gateway.tag(&all, &site, &[]).unwrap(), 290);
    assert_eq!(fleet.gateway.tag(&all[..5], &[], &["site", "other"]).unwrap(), 5);
    assert_eq!(fleet.events(&[EventKind::Tagged, EventKind::Untagged]).len(), 305);

    assert_refused(fleet.gateway.tag(&["0"], &site, &["site"]), "both set and unset");
    assert_refused(fleet.gateway.tag(&["0"], &[tag("a=1"), tag("a=2")], &[]), "twice");
    let many = Vec::from_iter((0..MAX_TAGS).map(|n| tag(&format!("{n}=x"))));
    fleet.gateway.tag(&["0"], &many, &[]).unwrap();
    assert_refused(fleet.gateway.tag(&["0", "9"], &site, &[]), "more than 32 tags");
    assert_eq!(fleet.gateway.device("0").unwrap().info.tags.len(), MAX_TAGS);
}

#[test]
fn readings_are_selected_alike_by_a_rare_tag_and_by_a_common_one() {
    let mut fleet = Fleet::new(600);
    fleet.tag(0..590, "kind=pump");
    fleet.tag(588..592, "site=02");
    for device in [0, 588, 589, 590, 599, 588] {
        fleet.measure(device, 3000);
    }
    let count = |tags: &[&str], newest_first| {
        let (tags, mut count) = (having(tags).tags, 0);
        let mut query = ReadingQuery { tags, newest_first, limit: 3500, ..ReadingQuery::default() };
        loop {
            let page = fleet.gateway.readings(&query).unwrap();
            (query.after, count) = (page.cursor, count + page.readings.len());
            if !page.more {
                return count / 3000;
            }
        }
    };
    for newest_first in [false, true] {
        let selections = [&["kind=pump"][..], &["site=02"], &["kind=pump", "site=02"], &["no=one"]];
        assert_eq!(selections.map(|tags| count(tags, newest_first)), [4, 4, 3, 0]);
    }
}

#[test]
fn a_rollout_to_a_tag_takes_in_the_devices_that_gain_it() {
    let mut fleet = Fleet::new(6);
    fleet.tag(0..1, "site=02");
    fleet.gateway.deploy_to("2", &having(&["site=02"]), 100, &Default::default()).unwrap();
    fleet.tag(1..2, "site=02");
    fleet.tag(2..3, "site=03");
    assert_eq!([0, 1, 2].map(|it| fleet.state(it)), [Some(Waiting), Some(Waiting), None]);
    // Its download may be under way.
    fleet.gateway.tag(&["1"], &[], &["site"]).unwrap();
    assert_eq!(fleet.state(1), Some(Waiting));

    fleet.wait(MINUTE);
    fleet.add("3", BOARD, 3);
    fleet.deploy("3", 3..4, 100);
    fleet.tag(3..4, "site=02");
    assert_eq!(fleet.update(3).unwrap().version, "3");

    fleet.tag(5..6, "site=02");
    fleet.gateway.revoke("5").unwrap();
    assert_eq!(fleet.state(5), None);
    fleet.gateway.reissue("5").unwrap();
    assert_eq!(fleet.state(5), Some(Waiting));

    fleet.gateway.cancel_rollout("2").unwrap();
    fleet.deploy("2", 0..1, 100);
    fleet.tag(4..5, "site=02");
    assert_eq!(fleet.state(4), None);
}

#[test]
fn a_percentage_holds_also_for_the_devices_that_come_later() {
    let mut fleet = Fleet::new(401);
    fleet.tag(0..1, "site=02");
    fleet.gateway.deploy_to("2", &having(&["site=02"]), 10, &Default::default()).unwrap();
    fleet.tag(1..401, "site=02");
    assert!((25..60).contains(&fleet.gateway.updates(None).unwrap().len()));
}

#[test]
fn a_device_that_a_canary_does_not_draw_joins_the_older_rollout() {
    let mut fleet = Fleet::new(40);
    fleet.tag(0..1, "site=02");
    fleet.add("3", BOARD, 3);
    for (version, percent) in [("2", 100), ("3", 50)] {
        fleet.wait(MINUTE);
        let site = having(&["site=02"]);
        fleet.gateway.deploy_to(version, &site, percent, &Default::default()).unwrap();
    }
    fleet.tag(1..40, "site=02");
    let on_canary = (1..40).filter(|&it| fleet.update(it).unwrap().version == "3").count();
    assert!((10..30).contains(&on_canary), "{on_canary}");
}
