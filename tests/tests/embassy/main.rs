//! The Embassy runner and its handle, against a real gateway. This file has it over `embassy-net`.

mod async_flash;
mod modem;
mod on_demand;
mod site;
mod trial;

use std::net::Ipv4Addr;
use std::pin::pin;

use embassy_time::{Duration, Instant, Timer, with_timeout};
use fyber_gateway::{CommandState, DEFAULT_COMMAND_EXPIRY, Timestamp};
use fyber_gateway::{SettingQuery, SettingState, Target, Value};
use fyber_node::embassy::{AddressError, Link, NetworkError, Runner};
use fyber_node::{Event, Failure, Reading, SubmitError, Time};

use crate::site::{EPOCH, HOST, run};

/// On the node's network, but nothing answers ARP for it.
const VACANT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 9);

async fn deliver(link: Link<'_>) {
    link.send(&Reading::new("level", 1)).await.unwrap();
    link.flush().await;
}

async fn await_failure(link: Link<'_>) {
    while link.event().await != Event::Failed(Failure::NoAnswer) {}
}

#[test]
fn a_name_is_looked_up_once_and_a_handshake_needs_no_second_try() {
    run(&["gateway.test"], async |link, _, site| {
        for _ in 0..5 {
            deliver(link).await;
            assert!(Instant::now().as_millis() % 100_000 < 100, "a timer had to run out");
            Timer::after_secs(100).await;
        }
        assert_eq!((site.stored(), site.lookups.get(), link.stats().fulls), (5, 1, 1));
    });
}

#[test]
fn a_silent_name_is_looked_up_again() {
    run(&["gateway.test"], async |link, _, site| {
        site.dns.set(Some(VACANT));
        await_failure(link).await;
        assert_eq!(link.network_error(), Some(NetworkError::Unreachable));
        site.dns.set(Some(HOST));
        deliver(link).await;
        assert_eq!((site.stored(), link.network_error()), (1, None));
    });
}

#[test]
fn a_name_that_does_not_resolve_is_reported_and_tried_again() {
    run(&["gateway.test"], async |link, _, site| {
        site.dns.set(None);
        await_failure(link).await;
        assert_eq!(link.network_error(), Some(NetworkError::Unresolved));
        site.dns.set(Some(HOST));
        deliver(link).await;
    });
}

#[test]
fn a_name_keeps_its_last_address_while_dns_is_down() {
    run(&["gateway.test"], async |link, _, site| {
        deliver(link).await;
        site.dns.set(None);
        site.deaf.set(true);
        link.try_send(&Reading::new("level", 1)).unwrap();
        Timer::after_secs(200).await;
        assert!(site.lookups.get() > 1);
        site.deaf.set(false);
        link.flush().await;
        assert_eq!(site.stored(), 2);
    });
}

#[test]
fn bad_addresses_do_not_hold_up_a_good_one() {
    // Without an answer to ARP, from DNS, or from the port; and without a route.
    for bad in ["192.0.2.9", "gateway.test", "192.0.2.1:9", "198.51.100.1"] {
        run(&[bad, "192.0.2.1"], async |link, _, site| {
            site.dns.set(None);
            deliver(link).await;
            assert_eq!(site.stored(), 1);
            assert!(Instant::now().as_secs() < 20, "{bad}: {}", Instant::now());
        });
    }
}

#[test]
fn a_network_that_takes_nothing_lets_the_node_sleep_and_recover() {
    for error in [NetworkError::Down, NetworkError::Unreachable] {
        run(&["192.0.2.1"], async |link, _, site| {
            site.link_is_up.set(error != NetworkError::Down);
            site.jammed.set(true);
            link.try_send(&Reading::new("level", 1)).unwrap();
            let deadline = link.idle().await.expect("another try");
            assert!(deadline > Instant::now());
            assert_eq!((link.network_error(), link.queued()), (Some(error), 1));
            site.mend();
            link.flush().await;
            assert_eq!(site.stored(), 1);
        });
    }
}

#[test]
fn a_full_queue_refuses_or_waits() {
    run(&["192.0.2.1"], async |link, _, site| {
        let reading = Reading::new("level", 1);
        while link.try_send(&reading).is_ok() {}
        assert_eq!(link.try_send(&reading), Err(SubmitError::QueueFull));
        assert!(matches!(link.send(&Reading::new("", 1)).await, Err(SubmitError::Invalid(_))));
        let held = link.queued() as usize;
        for _ in 0..100 {
            link.send(&reading).await.unwrap();
        }
        link.flush().await;
        assert_eq!(site.stored(), held + 100);
    });
}

#[test]
fn a_reading_ages_while_it_waits_for_room_and_in_the_queue() {
    run(&["192.0.2.1"], async |link, _, site| {
        site.jammed.set(true);
        Timer::after_secs(5).await;
        let reading = Reading::new("level", 1).at(Time::Age(2000));
        while link.try_send(&reading).is_ok() {}
        let held = link.queued() as usize;
        let mut waiting = pin!(link.send(&reading));
        assert!(with_timeout(Duration::from_secs(30), &mut waiting).await.is_err());
        site.mend();
        waiting.await.unwrap();
        link.flush().await;
        let times: Vec<_> = site.readings().iter().map(|reading| reading.time).collect();
        assert_eq!(times, vec![Some(Timestamp::from_unix_millis(EPOCH + 3000)); held + 1]);
    });
}

#[test]
fn a_flush_waits_for_readings_and_results_but_not_for_a_command_to_be_taken() {
    run(&["192.0.2.1"], async |link, _, site| {
        let flushes = async || with_timeout(Duration::from_secs(60), link.flush()).await.is_ok();
        site.jammed.set(true);
        link.try_send(&Reading::new("level", 1)).unwrap();
        assert!(!flushes().await);
        site.gateway.borrow_mut().send_command("node", b"open", DEFAULT_COMMAND_EXPIRY).unwrap();
        let state = || site.gateway.borrow().commands(None).unwrap()[0].state;
        site.mend();
        assert!(flushes().await);
        assert_eq!((site.stored(), state()), (1, CommandState::Sent));

        let command = link.command().await;
        assert!(!flushes().await);
        command.finish(Ok(b""));
        assert!(flushes().await);
        assert_eq!(state(), CommandState::Done);
    });
}

#[test]
fn commands_arrive_in_turn_and_their_results_go_back() {
    run(&["192.0.2.1"], async |link, _, site| {
        link.flush().await;
        let payloads: [&[u8]; 3] = [&[b'x'; fyber_node::MAX_COMMAND], b"fail", b"drop"];
        for payload in payloads {
            site.gateway
                .borrow_mut()
                .send_command("node", payload, DEFAULT_COMMAND_EXPIRY)
                .unwrap();
        }
        link.check_in();
        for (payload, result) in payloads.into_iter().zip([Some(Ok("yes")), Some(Err("no")), None])
        {
            let command = link.command().await;
            assert_eq!(*command, *payload);
            Timer::after_secs(5).await;
            if let Some(result) = result {
                command.finish(result.map(str::as_bytes).map_err(str::as_bytes));
            }
        }
        link.flush().await;
        let commands = site.gateway.borrow().commands(None).unwrap();
        let outcomes = commands.iter().map(|info| (info.state, info.result.as_deref().unwrap()));
        assert!(outcomes.eq([
            (CommandState::Done, &b"yes"[..]),
            (CommandState::Failed, b"no"),
            (CommandState::Failed, b"the firmware gave no result"),
        ]));
    });
}

#[test]
fn settings_arrive_in_turn_and_their_verdicts_go_back() {
    run(&["192.0.2.1"], async |link, _, site| {
        for key in ["accept", "drop", "reject"] {
            site.gateway.borrow_mut().set_setting(&Target::All, key, &Value::Integer(7)).unwrap();
        }
        for _ in 0..3 {
            let setting = link.setting().await;
            assert_eq!(setting.value(), Some(7.into()));
            Timer::after_secs(5).await;
            assert!(link.try_setting().is_none());
            match setting.key() {
                "accept" => setting.finish(Ok(())),
                "reject" => setting.finish(Err("too many")),
                _ => drop(setting),
            }
        }
        link.flush().await;
        let page = site.gateway.borrow().settings(&SettingQuery::default()).unwrap();
        assert!(page.settings.iter().map(|it| (it.state, it.reason.as_deref())).eq([
            (SettingState::Applied, None),
            (SettingState::Rejected, Some("the firmware gave no answer")),
            (SettingState::Rejected, Some("too many")),
        ]));

        site.gateway.borrow_mut().unset_setting(&Target::All, "accept").unwrap();
        link.check_in();
        let removed = link.setting().await;
        assert_eq!((removed.key(), removed.value()), ("accept", None));
    });
}

#[test]
fn a_link_at_rest_is_never_woken() {
    run(&["192.0.2.1"], async |link, _, site| {
        assert!(!link.may_sleep());
        deliver(link).await;
        assert_eq!(link.idle().await, None);
        Timer::after_secs(1).await;
        let polls = site.polls.get();
        Timer::after_secs(1000).await;
        assert_eq!(site.polls.get(), polls);
        link.try_send(&Reading::new("level", 1)).unwrap();
        assert!(!link.may_sleep());
    });
}

#[test]
fn addresses_are_read_as_people_write_them() {
    run(&[" 192.0.2.1:7576\r\n"], async |link, stack, _| {
        deliver(link).await;
        let error = |addresses: &[&'static str]| Runner::new(link, stack, addresses.to_vec()).err();
        assert_eq!(error(&["gw-1.example.com:99", "[2001:db8::1]:99", "[::1]", "a"]), None);
        assert_eq!([error(&[]), error(&["a"; 5])], [Some(AddressError::Count); 2]);
        for bad in ["", ":1", "a:", "a:0", "a:65536", "::1", "[::1", "[::1]9", "udp://a", "1.2.3"] {
            assert_eq!(error(&["a", bad]), Some(AddressError::Malformed(1)), "{bad}");
        }
    });
}
