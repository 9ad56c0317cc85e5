//! When a rollout pauses itself.

use super::*;
use crate::core::job::Describe;

fn reason(fleet: &Fleet) -> String {
    fleet.gateway.rollout("2").unwrap().reason.unwrap()
}

#[test]
fn three_failures_pause_and_a_resume_forgives_them() {
    let mut fleet = Fleet::deployed(7, options(|_| ()));
    for (device, state) in [Installed, Failed, Reverted, Failed].into_iter().enumerate() {
        assert!(!fleet.is_paused());
        fleet.bring(device, state);
    }
    assert_eq!(
        reason(&fleet),
        "of 4 devices, 3 failed or reverted and 0 fell silent after installing"
    );
    assert_eq!(fleet.offer(4), None);

    assert_eq!(fleet.gateway.resume_rollout("2", &options(|_| ())).unwrap().reason, None);
    for device in 4..7 {
        fleet.wait(MINUTE);
        assert!(!fleet.is_paused());
        fleet.bring(device, Reverted);
    }
    assert!(fleet.is_paused());
}

#[test]
fn failures_that_are_a_small_share_do_not_pause() {
    let mut fleet = Fleet::deployed(8, options(|it| it.pause_percent = Some(50)));
    (0..4).for_each(|device| fleet.bring(device, Installed));
    (4..7).for_each(|device| fleet.bring(device, Failed));
    assert!(!fleet.is_paused());
    fleet.bring(7, Failed);
    assert!(fleet.is_paused());
}

#[test]
fn devices_that_never_come_back_from_the_restart_pause() {
    let mut fleet = Fleet::deployed(4, options(|_| ()));
    (0..3).for_each(|device| fleet.bring(device, Installing));
    fleet.wait(14 * MINUTE);
    assert!(!fleet.is_paused());
    fleet.wait(2 * MINUTE);
    assert!(reason(&fleet).contains("3 fell silent"));
    fleet.assert_shows(0, Installing, "fallen silent");
    fleet.report(0, 2, Progress::Idle);
    assert_eq!((fleet.gateway.rollout("2").unwrap().silent, fleet.is_paused()), (2, true));
}

#[test]
fn an_installed_device_is_silent_once_it_has_missed_two_reports() {
    let mut fleet = Fleet::deployed(2, options(|it| it.pause_after = Some(1)));
    let (now, firmware) = (fleet.gateway.now().unix_millis(), "2".into());
    let hourly = Describe { device: DeviceRow(1), firmware, interval_seconds: Some(3600) };
    ask(&mut fleet.gateway.store, now, hourly);
    (0..2).for_each(|device| fleet.bring(device, Installed));
    fleet.wait(130 * MINUTE);
    assert!(!fleet.is_paused());
    fleet.wait(10 * MINUTE);
    assert!(fleet.is_paused());
    // The other has declared no interval, so it may sleep for as long as it likes.
    assert_eq!([0, 1].map(|device| fleet.update(device).unwrap().silent), [true, false]);
}

#[test]
fn a_suspension_is_not_the_firmwares_silence() {
    let mut fleet = Fleet::deployed(3, options(|_| ()));
    (0..3).for_each(|device| fleet.bring(device, Installing));
    fleet.gateway.suspend(&names(0..3)).unwrap();
    fleet.wait(60 * MINUTE);
    fleet.gateway.resume(&names(0..3)).unwrap();
    fleet.wait(MINUTE);
    assert!(!fleet.is_paused());
}

#[test]
fn an_outage_of_the_store_is_not_the_devices_silence() {
    let mut fleet = Fleet::deployed(3, options(|_| ()));
    (0..3).for_each(|device| fleet.bring(device, Installing));
    fleet.gateway.store.suspend(Some(&Error::refused("an outage")));
    fleet.wait(60 * MINUTE);
    fleet.gateway.store.suspend(None);
    fleet.wait(14 * MINUTE);
    assert!(!fleet.is_paused());
    fleet.wait(2 * MINUTE);
    assert!(fleet.is_paused());
}

#[test]
fn an_image_that_never_comes_back_takes_no_more_devices_than_the_cap() {
    let mut fleet = Fleet::deployed(4, options(|it| it.max_downloads = Some(3)));
    (0..3).for_each(|device| fleet.bring(device, Installing));
    for _ in 0..40 {
        fleet.wait(MINUTE / 2);
        assert_eq!(fleet.offer(3), None);
    }
    assert!(fleet.is_paused());
}
