//! Firmware on trial, behind the handle.

use std::future::pending;
use std::pin::pin;

use embassy_time::{Duration, Instant, with_timeout};
use fyber_node::embassy::{self, Link, State, Timeouts};
use fyber_node::flash::FlashStorage;
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::update::{BootSlots, Firmware, Slots, Updatable, buffer_size};
use fyber_node::{Node, RETAINED_SIZE, RamQueue, Settings};

use crate::modem::Modem;
use crate::site::Site;

const TRIAL_SECONDS: u64 = 600;
const KEYS: &[&[u8]] = &[&[0; 1312]];

/// Runs `application` in firmware that the bootloader has just swapped in. Returns whether the next
/// reset would revert that.
fn on_trial(has_runner: bool, application: impl AsyncFnOnce(Link<'_>, &Site)) -> bool {
    let site = Site::new();
    let [state, active, dfu, mut boot] = [8, 1, 2, 1].map(|it| <RamFlash>::new(it, Tear::Garbled));
    embassy_boot::BlockingFirmwareState::new(&mut boot, &mut [0; 8]).mark_updated().unwrap();
    let slots = || BootSlots::new(active.clone(), dfu.clone(), boot.clone());
    let mut firmware = Firmware::new("board", 2, 0, KEYS);
    firmware.trial = std::time::Duration::from_secs(TRIAL_SECONDS);
    let storage = FlashStorage::open(state, 0..8 * 4096).unwrap();
    let storage = Updatable::new(storage, firmware, slots(), vec![0; buffer_size(KEYS)]).unwrap();
    let (queue, entropy) = (RamQueue::<400>::new(), |bytes: &mut [u8]| bytes.fill(7));
    let node = Node::new(site.credential.clone(), Settings::default(), storage, queue, entropy);
    let mut node = node.unwrap();
    let (state, modem) = (State::new(&mut node), Modem::new(&site, Duration::from_secs(10)));
    let runner = async {
        if !has_runner {
            pending::<()>().await;
        }
        embassy::run(state.link(), &mut &modem, Timeouts::default()).await
    };
    site.execute(application(state.link(), &site), [pin!(runner)]);
    slots().is_on_trial().unwrap()
}

#[test]
fn a_deep_sleep_waits_for_the_end_of_the_trial() {
    let is_reverted = on_trial(true, async |link, _| {
        let mut image = [0; RETAINED_SIZE];
        let mut sleep = pin!(link.retain(&mut image));
        assert!(with_timeout(Duration::from_secs(100), &mut sleep).await.is_err());
        link.approve_firmware();
        with_timeout(Duration::from_secs(30), sleep).await.unwrap();
        let never = with_timeout(Duration::from_secs(2 * TRIAL_SECONDS), link.restart_due());
        assert!(never.await.is_err());
    });
    assert!(!is_reverted);
}

#[test]
fn a_trial_runs_out_without_a_gateway_and_even_without_a_runner() {
    for has_runner in [true, false] {
        let is_reverted = on_trial(has_runner, async |link, site| {
            site.deaf.set(true);
            link.approve_firmware();
            link.restart_due().await;
            assert_eq!(Instant::now().as_secs(), TRIAL_SECONDS);
        });
        assert!(is_reverted);
    }
}

#[test]
fn a_rejection_makes_a_restart_due_at_once() {
    let is_reverted = on_trial(true, async |link, _| {
        let mut restart = pin!(link.restart_due());
        assert!(with_timeout(Duration::from_secs(100), &mut restart).await.is_err());
        link.reject_firmware();
        restart.await;
        link.retain(&mut [0; _]).await;
        assert_eq!(Instant::now().as_secs(), 100);
    });
    assert!(is_reverted);
}
