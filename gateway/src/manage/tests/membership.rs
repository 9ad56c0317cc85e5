//! Which devices a rollout has.

use std::collections::BTreeSet;

use super::*;

fn members(fleet: &Fleet, version: &str) -> BTreeSet<String> {
    fleet.gateway.updates(Some(version)).unwrap().into_iter().map(|it| it.device).collect()
}

#[test]
fn a_percentage_only_widens() {
    // More devices than one transaction takes.
    let mut fleet = Fleet::new(300);
    let mut before = BTreeSet::new();
    for (percent, count) in [(1, 3), (10, 30), (10, 30), (5, 30), (50, 150), (100, 300)] {
        fleet.deploy("2", 0..300, percent);
        let after = members(&fleet, "2");
        assert!(after.len() == count && after.is_superset(&before), "{percent}");
        before = after;
    }
}

#[test]
fn a_share_is_rounded_up_and_each_version_starts_with_other_devices() {
    let mut fleet = Fleet::new(45);
    fleet.deploy("2", 0..45, 10);
    let first = members(&fleet, "2");
    fleet.add("3", BOARD, 3);
    fleet.deploy("3", 0..45, 10);
    assert_eq!((first.len(), members(&fleet, "3").len()), (5, 5));
    assert_ne!(first, members(&fleet, "3"));
}

#[test]
fn a_device_that_is_enrolled_later_joins_at_the_next_deploy() {
    let mut fleet = Fleet::deployed(2, options(|_| ()));
    fleet.bring(0, Installed);
    fleet.bring(1, Failed);
    fleet.enrol(2..3);
    assert_eq!((fleet.offer(2), fleet.state(2)), (None, None));
    fleet.deploy("2", 0..3, 100);
    assert_eq!([0, 1, 2].map(|it| fleet.state(it).unwrap()), [Installed, Failed, Waiting]);
}

#[test]
fn a_moved_device_stays_a_revoked_one_leaves_and_a_new_board_starts_afresh() {
    let mut fleet = Fleet::deployed(3, options(|it| it.max_downloads = Some(2)));
    fleet.bring(0, Failed);
    fleet.bring(1, Downloading);
    fleet.bring(2, Downloading);
    fleet.gateway.reissue("0").unwrap();
    fleet.gateway.move_devices(&["1"], "nist", true).unwrap();
    assert_eq!((fleet.state(0), fleet.offer(0)), (Some(Waiting), None));
    fleet.gateway.revoke("2").unwrap();
    assert_eq!((fleet.state(1), fleet.state(2)), (Some(Downloading), None));
    assert_eq!(fleet.offer(0), Some((fleet.image, 0)));
}
