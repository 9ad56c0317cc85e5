//! What a device may download, and what it can do to a rollout.

use fyber_gateway::{BadPackage, Package, RolloutOptions, RolloutState, UpdateState};
use fyber_proto::handshake::Features;
use fyber_proto::update::patch::{self, Bounds, Images};
use fyber_proto::update::{
    Consent, ContentId, Manifest, ManifestId, Part, Progress, Reason, Report,
};
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Status;
use fyber_proto::wire::{Malformed, Reader};

use super::SUITE;
use super::scripted_node::{Heard, NAME, POLL, READING, Script, Session};
use crate::harness::{MINUTE, SECOND};

const BOARD: &str = "board";
const SIGNATURE: [u8; 3309] = [0x5a; 3309];
const WHOLE: Part = Part::Image { base: None };

/// Images of different sequences differ in one byte.
fn image(sequence: u64) -> Vec<u8> {
    let mut bytes = vec![0; 8000];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes[100] = sequence as u8;
    bytes
}

fn patch_from(sequence: u64) -> Part {
    Part::Image { base: Some(ContentId::of(&Package::hash_of(&image(sequence)))) }
}

/// Adds an image whose version is its sequence.
fn add(script: &mut Script, sequence: u64) -> ManifestId {
    let (version, image) = (&sequence.to_string(), image(sequence));
    let (size, hash) = (image.len() as u32, Package::hash_of(&image));
    let manifest = Manifest { board: BOARD, version, sequence, size, hash, placement: None };
    let file =
        Package::build(&manifest, &image, |_| Ok::<_, BadPackage>(SIGNATURE.into())).unwrap();
    let package = Package::parse(&file).unwrap();
    script.gateway.add_image(&package).unwrap();
    ManifestId::of(package.manifest_bytes())
}

/// Connects the script's device, and takes it into the rollout of "5", which has one place.
fn join(script: &mut Script, name: &str) -> Session {
    script.features = Features::UPDATES;
    let mut session = script.full(SUITE, false).unwrap();
    assert_eq!(script.send(&mut session, READING), Heard::Ack);
    let mut options = RolloutOptions::default();
    options.max_downloads = Some(1);
    script.gateway.deploy("5", &[name], 100, &options).unwrap();
    assert_eq!(session.hear(script.run()), Heard::Notice(Status::UPDATE));
    session
}

fn deployed() -> (Script, Session, ManifestId) {
    let mut script = Script::new();
    let id = add(&mut script, 5);
    let session = join(&mut script, NAME);
    (script, session, id)
}

/// The device has been offered the image.
fn downloading() -> (Script, Session, ManifestId) {
    let (mut script, mut session, id) = deployed();
    assert!(is_offer(script.call(&mut session, report(Progress::Idle), &[])));
    (script, session, id)
}

fn report(progress: Progress) -> Request<'static> {
    Request::Update {
        report: Report { board: BOARD, sequence: 1, consent: Consent::Install, progress },
    }
}

fn fetch(manifest: ManifestId, part: Part, offset: usize) -> Request<'static> {
    Request::Fetch { manifest, part, offset: offset as u32, room: 1000 }
}

fn parse(heard: &Heard) -> (Response<'_>, &[u8]) {
    let Heard::Response(bytes) = heard else { panic!("{heard:?}") };
    let mut tail = Reader(bytes);
    (tail.get().unwrap(), tail.0)
}

fn is_offer(heard: Heard) -> bool {
    matches!(parse(&heard).0, Response::Offer { .. })
}

fn data(heard: Heard) -> Option<Vec<u8>> {
    let (response, tail) = parse(&heard);
    (response == Response::Data).then(|| tail.to_vec())
}

struct Slots {
    old: Vec<u8>,
    new: Vec<u8>,
}

impl Images for Slots {
    type Error = Malformed;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Malformed> {
        bytes.copy_from_slice(&self.old[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.new.extend(bytes);
        Ok(())
    }
}

/// Fetches all of image 5 as a patch from `base`, and returns how many bytes that took.
fn download(script: &mut Script, session: &mut Session, id: ManifestId, base: u64) -> usize {
    let (mut slots, mut bytes) = (Slots { old: image(base), new: Vec::new() }, 0);
    while slots.new.len() < 8000 {
        let offset = slots.new.len();
        let block = data(script.call(session, fetch(id, patch_from(base), offset), &[])).unwrap();
        let bounds = Bounds { offset: offset as u32, size: 8000, base_size: 8000 };
        patch::apply(&block, bounds, &mut slots).unwrap();
        bytes += block.len();
    }
    assert!(slots.new == image(5));
    bytes
}

#[test]
fn a_device_that_polls_hears_of_its_update_and_can_fetch_all_of_it() {
    let (mut script, mut session, id) = downloading();
    let polled = script.call(&mut session, POLL, &[]);
    assert_eq!(parse(&polled), (Response::Done, &[Status::UPDATE.0][..]));
    let part = |at| data(script.call(&mut session, fetch(id, Part::Signature, at), &[])).unwrap();
    assert_eq!([0, 1000, 2000, 3000].map(part).concat(), SIGNATURE);
    assert!(download(&mut script, &mut session, id, 1) > 8000);
    let answer = script.call(&mut session, report(Progress::Downloaded(id)), &[]);
    assert_eq!(answer, Response::Install.into());
}

#[test]
fn only_an_ordinary_session_with_the_feature_has_to_do_with_updates() {
    let (mut script, _, id) = deployed();
    let mut maintenance = script.full(SUITE, true).unwrap();
    assert_eq!(
        script.call(&mut maintenance, report(Progress::Idle), &[]),
        Response::Refused.into()
    );
    assert_eq!(script.gateway.updates(None).unwrap()[0].state, UpdateState::Waiting);

    script.features = Features::NONE;
    let mut released = script.full(SUITE, false).unwrap();
    assert_eq!(script.call(&mut released, POLL, &[]), Response::Done.into());
    for request in [report(Progress::Idle), fetch(id, WHOLE, 0)] {
        assert_eq!(script.call(&mut released, request, &[]), Response::Refused.into());
    }
    assert_eq!(script.gateway.updates(None).unwrap()[0].state, UpdateState::Unsupported);
}

#[test]
fn a_board_is_short_and_printable() {
    let (mut script, mut session, _) = deployed();
    for board in ["\x1b[2J", &"b".repeat(33)] {
        let (consent, progress) = (Consent::Install, Progress::Idle);
        let request = Request::Update { report: Report { board, sequence: 1, consent, progress } };
        assert_eq!(script.call(&mut session, request, &[]), Response::Refused.into());
    }
    assert_eq!(script.gateway.updates(None).unwrap()[0].board, None);
}

#[test]
fn a_device_fetches_only_its_own_image_and_only_within_it() {
    let (mut script, mut session, id) = downloading();
    for request in [
        fetch(id, WHOLE, 8000),
        fetch(id, Part::Signature, u32::MAX as usize),
        Request::Fetch { manifest: id, part: WHOLE, offset: 0, room: 0 },
    ] {
        assert_eq!(script.call(&mut session, request, &[]), Response::Refused.into());
    }
    let other = add(&mut script, 6);
    assert_eq!(script.call(&mut session, fetch(other, WHOLE, 0), &[]), Response::Done.into());
}

#[test]
fn a_device_has_patches_made_from_one_image_only() {
    let (mut script, mut session, id) = downloading();
    for sequence in [1, 2] {
        add(&mut script, sequence);
    }
    assert!(download(&mut script, &mut session, id, 1) < 20);
    assert!(download(&mut script, &mut session, id, 2) > 8000);
}

#[test]
fn a_pause_ends_a_download_at_once() {
    let (mut script, mut session, id) = downloading();
    script.gateway.pause_rollout("5").unwrap();
    script.run();
    for request in [fetch(id, WHOLE, 0), report(Progress::Downloaded(id))] {
        assert_eq!(script.call(&mut session, request, &[]), Response::Done.into());
    }
    script.gateway.resume_rollout("5", &RolloutOptions::default()).unwrap();
    assert_eq!(session.hear(script.run()), Heard::Notice(Status::UPDATE));
}

#[test]
fn a_download_asks_the_store_once_a_minute_and_no_more() {
    let (mut script, mut session, id) = downloading();
    let mut jobs_after = |millis| {
        script.now.monotonic = script.now.monotonic.after_millis(millis);
        session.ask(fetch(id, WHOLE, 0), &[]).iter().for_each(|record| script.post(record));
        let jobs = script.core.stats().jobs;
        assert!(data(session.hear(script.run())).is_some());
        jobs
    };
    assert_eq!([0, 59 * SECOND, SECOND, SECOND].map(&mut jobs_after), [0, 0, 1, 0]);
}

#[test]
fn a_fast_download_is_slowed_and_leaves_the_device_its_other_calls() {
    let (mut script, mut session, id) = downloading();
    script.configure(|policy| policy.limits.device_rate = 1);
    let mut is_served = || data(script.call(&mut session, fetch(id, WHOLE, 0), &[])).is_some();
    let served = (0..200).take_while(|_| is_served()).count();
    assert!((90..100).contains(&served), "{served}");
    assert_eq!(parse(&script.call(&mut session, POLL, &[])).0, Response::Done);
}

#[test]
fn a_fetch_whose_patch_takes_long_is_told_to_come_back() {
    let (mut script, mut session, id) = downloading();
    add(&mut script, 1);
    session.ask(fetch(id, patch_from(1), 0), &[]).iter().for_each(|record| script.post(record));
    // The place, and then the old image. Checking that is slow work, which is left undone.
    for _ in 0..2 {
        script.commit().into_iter().for_each(|it| script.core.handle_report(script.now, it));
    }
    let work = script.core.poll_computation().unwrap();
    assert!(work.is_slow());
    assert_eq!(session.hear(script.run()), Heard::Nothing);
    script.wait(2 * SECOND);
    assert_eq!(session.hear(script.run()), Response::Later { seconds: 5 }.into());
    script.core.handle_computed(script.now, work.run());
    assert!(download(&mut script, &mut session, id, 1) < 20);
}

#[test]
fn one_device_can_neither_fail_twice_nor_pause_a_rollout() {
    let (mut script, mut session, manifest) = downloading();
    let failure = report(Progress::GaveUp { manifest, round: 0, reason: Reason::Flash });
    for request in [failure, report(Progress::Idle), failure, fetch(manifest, WHOLE, 0)] {
        assert_eq!(script.call(&mut session, request, &[]), Response::Done.into());
    }
    assert_eq!(script.gateway.rollout("5").unwrap().state, RolloutState::Running);
}

#[test]
fn a_device_that_never_finishes_must_leave_its_place_after_an_hour() {
    let (mut script, mut slow, id) = downloading();
    script.become_another("other");
    let mut other = join(&mut script, "other");
    for minute in 1..=60 {
        assert!(!is_offer(script.call(&mut other, report(Progress::Idle), &[])));
        script.wait(MINUTE);
        assert_eq!(data(script.call(&mut slow, fetch(id, WHOLE, 0), &[])).is_some(), minute < 60);
    }
    assert!(is_offer(script.call(&mut other, report(Progress::Idle), &[])));
}
