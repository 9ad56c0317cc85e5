use std::time::Duration;

use fyber_proto::CommandOutcome;

use super::*;
use crate::core::job::{CommandResult, Poll};
use crate::{BatchInfo, CommandQuery, CommandState};

const HOUR: Duration = Duration::from_secs(3600);

impl Fleet {
    pub(super) fn run_command(&mut self, device: usize, outcome: CommandOutcome) {
        let poll = |result| Poll { device: row(device), address: ADDRESS, result, fetch: true };
        let id = self.ask(poll(None)).command.unwrap().id;
        self.ask(poll(Some(CommandResult { id, outcome, result: b"said".into() })));
    }
}

fn states(batch: &BatchInfo) -> Vec<(&str, u64)> {
    batch
        .states
        .iter()
        .filter(|it| *it.1 > 0)
        .map(|(state, count)| (state.name(), *count))
        .collect()
}

#[test]
fn a_batch_tells_how_it_has_gone_as_a_whole() {
    let mut fleet = Fleet::new(300);
    fleet.gateway.send_command("299", b"alone", HOUR).unwrap();
    let id = fleet.gateway.send_batch(&names(0..299), b"open", HOUR, None).unwrap().info.batch;
    fleet.run_command(0, CommandOutcome::Done);
    fleet.run_command(1, CommandOutcome::Failed);
    let batch = fleet.gateway.batch(id).unwrap();
    assert_eq!((id, batch.devices, batch.pending()), (2, 299, 297));
    assert_eq!(states(&batch), [("waiting", 297), ("done", 1), ("failed", 1)]);
    let query = CommandQuery { batch: Some(id), ..CommandQuery::default() };
    assert_eq!(fleet.gateway.find_commands(&query).unwrap().len(), 299);

    let cancelled = fleet.gateway.cancel_batch(id).unwrap();
    assert_eq!(states(&cancelled), [("done", 1), ("failed", 1), ("cancelled", 297)]);
    assert_eq!(fleet.gateway.command(1).unwrap().state, CommandState::Waiting);
    assert_refused(fleet.gateway.batch(1), "no batch 1");
}

#[test]
fn with_a_key_a_batch_that_is_repeated_reaches_only_the_rest() {
    let mut fleet = Fleet::new(4);
    let mut send =
        |devices, text: &[u8]| fleet.gateway.send_batch(&names(devices), text, HOUR, Some("k"));
    let first = send(2..4, b"open").unwrap().info;
    let second = send(0..4, b"open").unwrap().info;
    assert_eq!((second.batch, second.devices), (first.batch, 4));
    assert_eq!(send(0..4, b"open").unwrap().info, second);
    assert_refused(send(0..4, b"close"), "used for another command");
}

#[test]
fn a_device_with_a_full_queue_holds_up_no_other() {
    let mut fleet = Fleet::new(2);
    for _ in 0..1000 {
        fleet.gateway.send_command("0", b"x", HOUR).unwrap();
    }
    let sent = fleet.gateway.send_batch(&["0", "1"], b"open", HOUR, None).unwrap();
    assert_eq!((sent.info.devices, sent.skipped), (1, names(0..1)));
    assert_refused(fleet.gateway.send_batch(&["0"], b"open", HOUR, None), "cancel some");
}
