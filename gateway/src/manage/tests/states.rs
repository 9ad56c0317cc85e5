//! What each report, and each of an operator's changes, does to a device in each state.

use super::*;

/// Device `n` is in the `n`th of [`UpdateState::ALL`].
fn one_in_each_state() -> Fleet {
    let mut fleet = Fleet::deployed(UpdateState::ALL.len(), options(|_| ()));
    UpdateState::ALL.iter().enumerate().for_each(|(device, &state)| fleet.bring(device, state));
    fleet
}

fn states(fleet: &Fleet) -> Vec<Option<UpdateState>> {
    (0..UpdateState::ALL.len()).map(|device| fleet.state(device)).collect()
}

#[test]
fn a_device_is_asked_to_report_until_it_has_an_outcome() {
    let mut fleet = Fleet::deployed(1, options(|_| ()));
    let (part, whole) = (Progress::Downloading(fleet.image), Progress::Downloaded(fleet.image));
    for (sequence, consent, progress, state, is_asked) in [
        (1, Consent::Nothing, Progress::Idle, Waiting, true),
        (1, Consent::Download, Progress::Idle, Downloading, true),
        (1, Consent::Nothing, part, Waiting, true),
        (1, Consent::Download, part, Downloading, true),
        (1, Consent::Download, whole, Waiting, true),
        (1, Consent::Install, whole, Installing, true),
        (2, Consent::Install, Progress::Trial, Installing, true),
        (2, Consent::Install, Progress::Idle, Installed, false),
    ] {
        let advice = fleet.advise(0, |report| {
            (report.sequence, report.consent, report.progress) = (sequence, consent, progress);
        });
        assert_eq!((fleet.state(0), advice.update_waiting), (Some(state), is_asked));
        let is_to_install = (consent, progress) == (Consent::Install, whole);
        assert_eq!(advice.instruction == Instruction::Install, is_to_install);
        assert_eq!(offered(advice.instruction).is_some(), state == Downloading);
    }
    let history = fleet.gateway.device("0").unwrap().history;
    assert_eq!(history.iter().filter(|event| event.detail == "2 installed").count(), 1);
}

#[test]
fn a_retry_is_in_a_later_round_than_any_that_the_node_has_given_up() {
    let mut fleet = Fleet::deployed(2, options(|_| ()));
    // As after a restore, the node remembers a round that the store does not.
    let hung = fleet.gave_up(4, Reason::Hung);
    assert_eq!(fleet.report(0, 1, hung), Instruction::Nothing);
    fleet.assert_shows(0, Reverted, "hung");
    assert_eq!(fleet.gateway.retry_update("2", &["1"]).unwrap(), 0);
    assert_eq!(fleet.offer(0), None);
    assert_eq!(fleet.gateway.retry_update("2", &["0", "1"]).unwrap(), 1);
    assert_eq!(offered(fleet.report(0, 1, hung)), Some((fleet.image, 5)));
    fleet.report(0, 1, fleet.gave_up(5, Reason::Flash));
    fleet.assert_shows(0, Failed, "flash failed");
}

#[test]
fn a_pause_stops_all_that_has_not_been_told_to_install() {
    let mut fleet = one_in_each_state();
    let before = states(&fleet);
    fleet.gateway.pause_rollout("2").unwrap();
    fleet.assert_shows(1, Waiting, "paused");
    assert_eq!(states(&fleet)[2..], before[2..]);
    assert!(fleet.offer(0).is_none() && !fleet.may_fetch(1, fleet.image));
    assert_eq!(fleet.report(1, 1, Progress::Downloaded(fleet.image)), Instruction::Nothing);
    fleet.report(2, 2, Progress::Idle);
    assert_eq!(fleet.state(2), Some(Installed));

    fleet.deploy("2", 0..7, 100);
    assert!(fleet.is_paused());
    fleet.gateway.resume_rollout("2", &options(|_| ())).unwrap();
    assert!(fleet.offer(0).is_some());
    assert_eq!(fleet.report(1, 1, Progress::Downloaded(fleet.image)), Instruction::Install);
}

#[test]
fn a_cancel_keeps_only_outcomes_and_the_devices_that_are_installing() {
    let mut fleet = one_in_each_state();
    fleet.gateway.cancel_rollout("2").unwrap();
    let kept = [None, None, Some(Installing), Some(Installed), Some(Failed), Some(Reverted), None];
    assert_eq!(states(&fleet), kept);
    assert!(fleet.offer(0).is_none() && !fleet.may_fetch(1, fleet.image));
    assert_eq!(fleet.report(1, 1, Progress::Downloaded(fleet.image)), Instruction::Nothing);
    fleet.report(2, 1, fleet.gave_up(0, Reason::Rejected));
    fleet.assert_shows(2, Reverted, "rejected");
    assert_refused(fleet.gateway.resume_rollout("2", &options(|_| ())), "is cancelled");
    assert_refused(fleet.gateway.pause_rollout("2"), "is cancelled");
    assert_refused(fleet.gateway.retry_update("2", &["4"]), "is cancelled");

    fleet.deploy("2", 1..2, 100);
    assert_eq!(fleet.report(1, 1, Progress::Downloaded(fleet.image)), Instruction::Install);
    assert_eq!((fleet.offer(0), fleet.offer(4)), (None, None));
}

#[test]
fn a_go_ahead_that_was_lost_is_not_repeated_after_a_cancel() {
    let mut fleet = Fleet::deployed(1, options(|_| ()));
    fleet.bring(0, Installing);
    fleet.gateway.cancel_rollout("2").unwrap();
    assert_eq!(fleet.report(0, 1, Progress::Downloaded(fleet.image)), Instruction::Nothing);
    assert_eq!(fleet.state(0), None);
}

#[test]
fn a_second_rollout_takes_a_device_over_in_every_state() {
    let mut fleet = one_in_each_state();
    let (old, new) = (fleet.image, fleet.add("3", BOARD, 3));
    fleet.deploy("3", 0..7, 100);
    assert_eq!(states(&fleet), [Some(Waiting); 7]);
    assert_eq!(fleet.gateway.updates(Some("2")).unwrap(), []);
    assert!(!fleet.may_fetch(1, old));
    // The slot of a node on trial holds its fallback.
    assert_eq!(fleet.report(2, 2, Progress::Trial), Instruction::Nothing);
    fleet.assert_shows(2, Waiting, "on trial");
    for (device, sequence, progress) in [
        (0, 1, Progress::Downloaded(old)),
        (1, 1, Progress::Downloading(old)),
        (2, 2, Progress::Idle),
        (3, 2, Progress::Idle),
        (4, 1, fleet.gave_up(0, Reason::BadSignature)),
        (5, 1, fleet.gave_up(0, Reason::Crashed)),
    ] {
        assert_eq!(offered(fleet.report(device, sequence, progress)), Some((new, 0)), "{device}");
    }
}

#[test]
fn a_later_image_of_the_same_version_counts_once_it_is_deployed() {
    let mut fleet = one_in_each_state();
    let (before, new) = (states(&fleet), fleet.add("2", BOARD, 5));
    assert_eq!(fleet.offer(1), Some((fleet.image, 0)));
    assert_eq!(states(&fleet), before);
    fleet.deploy("2", 0..1, 100);
    assert_eq!(states(&fleet), [Some(Waiting); 7]);
    assert_eq!(offered(fleet.report(3, 2, Progress::Idle)), Some((new, 0)));
    assert_eq!(fleet.offer(4), Some((new, 0)));
}

#[test]
fn each_board_gets_its_own_image_or_is_unsupported() {
    let mut fleet = Fleet::deployed(2, options(|_| ()));
    let as_other = |report: &mut ReportFirmware| report.board = "other".into();
    assert!(!fleet.advise(0, as_other).update_waiting);
    fleet.assert_shows(0, Unsupported, r#"no image for the board "other""#);
    let other = fleet.add("2", "other", 7);
    fleet.deploy("2", 0..2, 100);
    assert_eq!(offered(fleet.advise(0, as_other).instruction), Some((other, 0)));
    assert_eq!(fleet.offer(1), Some((fleet.image, 0)));
}

#[test]
fn a_device_that_runs_the_image_already_or_goes_back_is_shown_so() {
    let mut fleet = Fleet::deployed(1, options(|_| ()));
    fleet.report(0, 2, Progress::Idle);
    assert_eq!(fleet.state(0), Some(Installed));
    assert_eq!(fleet.offer(0), None);
    fleet.assert_shows(0, Reverted, "gone back");
}

#[test]
fn a_place_under_the_cap_is_held_until_the_trial_or_a_silence() {
    let mut fleet = Fleet::deployed(4, options(|it| it.max_downloads = Some(2)));
    fleet.bring(0, Installing);
    fleet.bring(1, Downloading);
    assert!(matches!(fleet.report(2, 1, Progress::Idle), Instruction::Later { seconds: 2..=6 }));
    fleet.assert_shows(2, Waiting, "a place");
    assert!(!fleet.may_fetch(2, fleet.image));
    fleet.report(0, 2, Progress::Trial);
    assert!(fleet.offer(2).is_some() && fleet.offer(3).is_none());

    fleet.wait(4 * MINUTE);
    assert!(fleet.may_fetch(2, fleet.image) && fleet.offer(3).is_none());
    fleet.wait(2 * MINUTE);
    fleet.assert_shows(1, Waiting, "stalled");
    assert!(fleet.offer(3).is_some() && !fleet.may_fetch(1, fleet.image));
}

#[test]
fn a_slow_download_keeps_the_last_place_unless_another_has_asked_for_it() {
    let mut fleet = Fleet::deployed(2, options(|it| it.max_downloads = Some(1)));
    fleet.bring(0, Downloading);
    for _ in 0..20 {
        fleet.wait(4 * MINUTE);
        assert!(fleet.may_fetch(0, fleet.image));
    }
    assert_eq!(fleet.offer(1), None);
    assert!(!fleet.may_fetch(0, fleet.image) && fleet.offer(1).is_some());
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let mut fleet = Fleet::new(2);
    fleet.gateway.revoke("1").unwrap();
    let usual = options(|_| ());
    for (version, name, percent, options, cause) in [
        ("9", "0", 100, usual, "no image has the version \"9\""),
        ("2", "x", 100, usual, "no device is named"),
        ("2", "1", 100, usual, "revoked"),
        ("2", "0", 0, usual, "must be 1 to 100, not 0"),
        ("2", "0", 100, options(|it| it.max_downloads = Some(0)), "the cap on downloads"),
        ("2", "0", 100, options(|it| it.pause_percent = Some(101)), "0 to 100, not 101"),
    ] {
        assert_refused(fleet.gateway.deploy(version, &["0", name], percent, &options), cause);
    }
    assert_refused(fleet.gateway.pause_rollout("2"), "has no rollout");
    assert_refused(fleet.gateway.cancel_rollout("2"), "has no rollout");
    assert_eq!(fleet.gateway.rollouts().unwrap(), []);
}

#[test]
fn a_trial_that_ends_just_as_a_newer_image_is_deployed_is_no_revert() {
    let mut fleet = Fleet::deployed(1, Default::default());
    fleet.bring(0, Installing);
    let (newer, now) = (fleet.add("2", BOARD, 5), fleet.gateway.now());
    fleet.gateway.store.open_rollout("2", None, 100, &Default::default(), now).unwrap();
    assert_eq!(offered(fleet.report(0, 2, Progress::Idle)), Some((newer, 0)));
}

#[test]
fn a_sequence_that_a_device_ran_before_is_shown_as_such() {
    let mut fleet = Fleet::deployed(1, Default::default());
    fleet.report(0, 2, Progress::Idle);
    fleet.assert_shows(0, Installed, "already");
}

#[test]
fn a_damaged_signature_is_not_offered() {
    let mut fleet = Fleet::deployed(1, Default::default());
    crate::store::tests::spoil(&fleet.gateway.store, "UPDATE images SET signature = manifest");
    assert!(matches!(fleet.report(0, 1, Progress::Idle), Instruction::Later { .. }));
}
