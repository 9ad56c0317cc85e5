//! What a stolen gateway can do to a node's firmware, with any package that was ever signed.

use embedded_storage::nor_flash::NorFlash;
use fyber_node::StorageError;
use fyber_node::update::{BootSlots, Consent, Reason, Slots};
use fyber_proto::record::Channel;
use fyber_proto::update::patch::{Edit, Step};
use fyber_proto::update::{Manifest, Part, Placement, Progress};
use fyber_proto::wire::Reader;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::{Frame, Status};

use super::scripted_gateway::{Script, seal};
use super::written;
use crate::harness::bootloader::{self, ACTIVE, PAGE, SLOT, STATE};
use crate::harness::{Build, Conduct, Signed, Signer};

/// A call of the node's about its firmware.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Report(Progress),
    Fetch(Part, u32),
}

struct Thief {
    script: Script,
    channel: Channel,
    /// The id of the call that waits for an answer.
    call: u8,
}

impl Thief {
    fn new(builds: &[Build]) -> Self {
        let mut script = Script::with_firmware([&[Build::FACTORY], builds].concat());
        let channel = script.accept();
        let mut thief = Self { script, channel, call: 0 };
        assert_eq!(thief.hear(), None);
        thief
    }

    fn reboot(&mut self) {
        self.channel = self.script.resume();
    }

    fn begin_trial(&mut self) {
        self.script.reboot();
        self.channel = self.script.accept();
    }

    /// Answers the node's other calls, until it makes one about its firmware or falls silent.
    fn hear(&mut self) -> Option<Call> {
        loop {
            let (call, request) = self.script.try_hear_call(&mut self.channel)?;
            self.call = call;
            match Reader(&request).get().unwrap() {
                Request::Update { report } => return Some(Call::Report(report.progress)),
                Request::Fetch { part, offset, .. } => return Some(Call::Fetch(part, offset)),
                _ => self.answer(Response::Done, &[]),
            }
        }
    }

    fn answer(&mut self, response: Response<'_>, tail: &[u8]) {
        self.script.respond_to(&mut self.channel, self.call, response, tail);
    }

    /// Has the node report, and answers that.
    fn tell(&mut self, response: Response<'_>, tail: &[u8]) -> Progress {
        let call = self.hear().or_else(|| {
            self.script.deliver(seal(&mut self.channel, Frame::Notice(Status::UPDATE))).unwrap();
            self.hear()
        });
        let Some(Call::Report(progress)) = call else { panic!("{call:?} is no report") };
        self.answer(response, tail);
        progress
    }

    fn offer(&mut self, package: &Signed, round: u32) {
        let signature_size = package.signature.len() as u16;
        self.tell(Response::Offer { round, signature_size }, &package.manifest);
    }

    /// Serves the signature, and the image by `block`, until the node does something else or
    /// `block` has no answer. Returns that last call, unanswered.
    fn serve(
        &mut self,
        package: &Signed,
        mut block: impl FnMut(u32) -> Option<Vec<u8>>,
    ) -> Option<Call> {
        for _ in 0..1000 {
            let call = self.hear();
            let data = match call {
                Some(Call::Fetch(Part::Signature, at)) => Some(part(&package.signature, at).into()),
                Some(Call::Fetch(Part::Image { .. }, offset)) => block(offset),
                _ => None,
            };
            let Some(data) = data else { return call };
            self.answer(Response::Data, &data);
        }
        panic!("the node never stops fetching");
    }

    /// Offers a package and serves it by `block`. Returns what the node then has to report.
    fn push(
        &mut self,
        package: &Signed,
        round: u32,
        block: impl Fn(u32) -> Vec<u8>,
    ) -> Option<Progress> {
        self.offer(package, round);
        let Call::Report(progress) = self.serve(package, |at| Some(block(at)))? else { panic!() };
        self.answer(Response::Done, &[]);
        Some(progress)
    }

    fn push_whole(&mut self, package: &Signed, round: u32) -> Option<Progress> {
        self.push(package, round, |offset| plain(part(&package.image, offset)))
    }

    /// How often each page of the slot has been erased.
    fn erases(&self) -> Vec<u32> {
        self.script.flash.erase_counts()[(SLOT.start / PAGE) as usize..][..4].to_vec()
    }
}

fn part(bytes: &[u8], offset: u32) -> &[u8] {
    bytes[offset as usize..].chunks(1024).next().unwrap()
}

fn block(same: u32, edit: Edit<'_>) -> Vec<u8> {
    written(|out| Step { same, edit }.emit(out))
}

fn plain(bytes: &[u8]) -> Vec<u8> {
    block(0, Edit::New(bytes))
}

fn reason(progress: Option<Progress>) -> Option<Reason> {
    if let Progress::GaveUp { reason, .. } = progress? { Some(reason) } else { None }
}

#[test]
fn an_image_that_is_refused_changes_no_byte_of_flash() {
    let build = Build::mended(2);
    let changed = |change: fn(&mut Manifest<'_>)| build.signed_as(Signer::Daily, change);
    let damaged = |damage: fn(&mut Signed)| {
        let mut package = build.signed();
        damage(&mut package);
        package
    };
    const ELSEWHERE: Placement = Placement { address: 0, is_stamped: true };
    let mut thief = Thief::new(&[]);
    let written = thief.script.flash.bytes_changed();
    let cases = [
        (Build { board: "valve", ..build }.signed(), Reason::WrongBoard),
        (Build::mended(1).signed(), Reason::NotNewer),
        (Build::mended(0).signed(), Reason::NotNewer),
        (Build { size: ACTIVE.len() as u32 + 1, ..build }.signed(), Reason::TooLarge),
        (changed(|it| it.placement = Some(ELSEWHERE)), Reason::WrongAddress),
        (changed(|it| it.placement = None), Reason::NotStamped),
        (changed(|it| it.placement.as_mut().unwrap().is_stamped = false), Reason::NotStamped),
        (build.signed_as(Signer::Successor, |_| ()), Reason::BadSignature),
        (damaged(|it| it.signature[900] ^= 1), Reason::BadSignature),
        (damaged(|it| it.manifest[30] ^= 1), Reason::BadSignature),
        (damaged(|it| it.manifest[0] = 2), Reason::BadManifest),
        (damaged(|it| it.manifest.resize(500, 0)), Reason::BadManifest),
    ];
    for (round, (package, expected)) in (0..).zip(cases) {
        assert_eq!(reason(thief.push_whole(&package, round)), Some(expected), "case {round}");
        thief.tell(Response::Install, &[]);
        assert!(!thief.script.node.wants_restart());
    }
    assert_eq!(thief.script.flash.bytes_changed(), written);

    let largest = Build { size: ACTIVE.len() as u32, ..build }.signed_as(Signer::Spare, |_| ());
    assert!(matches!(thief.push_whole(&largest, 0), Some(Progress::Downloaded(_))));
}

#[test]
fn blocks_give_the_signed_image_or_nothing() {
    let (package, other) = (Build::mended(2).signed(), Build::rewritten(2).image());
    let blocks: [&dyn Fn(u32) -> Vec<u8>; 7] = [
        &|offset| plain(part(&other[..package.image.len()], offset)),
        &|offset| plain(part(&other, offset)),
        &|_| plain(&[1; 31]),
        &|_| Vec::new(),
        &|_| vec![0xff; 100],
        &|_| [block(0, Edit::Shift(-1)), block(64, Edit::AddAgain)].concat(),
        &|_| [block(0, Edit::Shift(14_000)), block(64, Edit::AddAgain)].concat(),
    ];
    for (case, block) in blocks.into_iter().enumerate() {
        let mut thief = Thief::new(&[]);
        assert_eq!(reason(thief.push(&package, 0, block)), Some(Reason::Damaged), "case {case}");
        assert!(thief.erases().iter().all(|&erases| erases <= 3), "case {case}");
        thief.tell(Response::Install, &[]);
        assert!(!thief.script.node.wants_restart());
    }
}

#[test]
fn the_slot_is_read_back_again_before_it_is_marked() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    assert!(matches!(thief.push_whole(&package, 0), Some(Progress::Downloaded(_))));
    thief.script.flash.decay(SLOT.start + 14_002, 0x10);
    thief.tell(Response::Install, &[]);
    assert!(!thief.script.node.wants_restart());
    assert!(matches!(thief.push_whole(&package, 0), Some(Progress::Downloaded(_))));
    thief.tell(Response::Install, &[]);
    assert!(thief.script.node.wants_restart());
}

#[test]
fn a_slot_that_is_marked_cannot_be_erased() {
    let mut thief = Thief::new(&[]);
    let [active, dfu, state] = bootloader::partitions(&thief.script.flash);
    let mut slots = BootSlots::new(active, dfu, state);
    assert_eq!(slots.erase(0), Ok(()));
    thief.push_whole(&Build::mended(2).signed(), 0);
    thief.tell(Response::Install, &[]);
    assert_eq!(slots.erase(0), Err(StorageError::Failed));
}

#[test]
fn an_image_that_was_given_up_needs_a_new_round_also_after_a_reboot() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    assert_eq!(reason(thief.push(&package, 5, |_| Vec::new())), Some(Reason::Damaged));
    thief.reboot();
    for round in [4, 5] {
        assert_eq!(thief.push_whole(&package, round), None);
    }
    assert!(matches!(thief.push_whole(&package, 6), Some(Progress::Downloaded(_))));
}

#[test]
fn only_the_signer_can_give_a_node_more_attempts() {
    let packages = [3, 2].map(|sequence| Build::mended(sequence).signed());
    let mut thief = Thief::new(&[]);
    let mut last = None;
    for round in 0..=40 {
        last = thief.push_whole(&packages[round as usize % 2], round);
        if round % 8 == 3 {
            thief.reboot();
        }
    }
    assert_eq!((reason(last), thief.erases()), (Some(Reason::OutOfAttempts), vec![32; 4]));
    let written = thief.script.flash.bytes_changed();
    assert_eq!(reason(thief.push_whole(&packages[0], 99)), Some(Reason::OutOfAttempts));
    assert_eq!(thief.script.flash.bytes_changed(), written);
    let renewed = thief.push_whole(&Build::mended(4).signed(), 0);
    assert!(matches!(renewed, Some(Progress::Downloaded(_))));
}

#[test]
fn the_last_attempt_brings_no_repeated_download() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    let reasons: Vec<_> = (0..11)
        .map(|round| reason(thief.push(&package, round, |_| plain(&[0; 1024]))).unwrap())
        .collect();
    assert_eq!(reasons[9..], [Reason::Damaged, Reason::OutOfAttempts]);
    assert_eq!(thief.erases(), [32; 4]);
}

#[test]
fn reboots_repeat_no_erase() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    for _ in 0..5 {
        thief.offer(&package, 0);
        let mut has_crossed = false;
        thief.serve(&package, |offset| {
            let bytes = part(&package.image, offset);
            let is_last = offset >= PAGE;
            let block = plain(if is_last { &bytes[..32] } else { bytes });
            (!std::mem::replace(&mut has_crossed, is_last)).then_some(block)
        });
        thief.reboot();
    }
    assert_eq!(thief.erases(), [1, 1, 0, 0]);
}

#[test]
fn a_block_that_resets_the_node_each_time_uses_up_the_attempts() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    for resets in 0.. {
        assert!(resets < 40, "the node never gives up");
        thief.offer(&package, 0);
        let call = thief.serve(&package, |at| (at < PAGE).then(|| plain(part(&package.image, at))));
        // This leaves room to save the state, but not to erase the page.
        thief.script.flash.cut_power_after(1000);
        thief.answer(Response::Data, &plain(part(&package.image, PAGE)));
        assert!(matches!(call, Some(Call::Fetch(Part::Image { .. }, PAGE))));
        let has_reset = !thief.script.flash.is_powered();
        thief.script.flash.restore_power();
        if !has_reset {
            break;
        }
        thief.reboot();
    }
    assert_eq!(reason(Some(thief.tell(Response::Done, &[]))), Some(Reason::OutOfAttempts));
    assert_eq!(thief.erases(), [1, 33, 0, 0]);
}

#[test]
fn lost_state_does_not_lower_the_floor() {
    let mut thief = Thief::new(&[Build::mended(3)]);
    thief.push_whole(&Build::mended(3).signed(), 0);
    thief.tell(Response::Install, &[]);
    thief.begin_trial();
    thief.script.node.approve_firmware();
    thief.tell(Response::Done, &[]);
    thief.tell(Response::Done, &[]);

    thief.script.flash.erase(STATE.start, STATE.end).unwrap();
    thief.script.reboot();
    thief.channel = thief.script.accept();
    assert_eq!(reason(thief.push_whole(&Build::mended(2).signed(), 0)), Some(Reason::NotNewer));
}

#[test]
fn a_flash_that_fails_while_an_image_is_marked_runs_nothing_unverified() {
    let builds = [Build::mended(2), Build::rewritten(3)];
    let [first, second] = builds.map(|build| build.signed());
    let mut reasons = Vec::new();
    for budget in (0..200).step_by(20).chain((4096..4300).step_by(4)) {
        let mut thief = Thief::new(&builds);
        thief.push_whole(&first, 0);
        thief.script.flash.cut_power_after(budget);
        thief.tell(Response::Install, &[]);
        thief.script.flash.restore_power();
        if !thief.script.node.wants_restart() {
            reasons.push(reason(Some(thief.tell(Response::Done, &[]))).unwrap());
            thief.offer(&second, 0);
            thief.serve(&second, |at| (at < PAGE).then(|| plain(part(&second.image, at))));
        }
        // The harness requires that the bootloader starts a whole image.
        thief.script.reboot();
    }
    reasons.dedup();
    assert_eq!(reasons, [Reason::Flash, Reason::NotInstalled]);
}

#[test]
fn a_signature_that_changes_on_its_way_is_fetched_again() {
    let package = Build::mended(2).signed();
    for signer in [Signer::Daily, Signer::Spare] {
        let mut thief = Thief::new(&[]);
        thief.offer(&package, 0);
        thief.hear();
        thief.answer(Response::Data, &[0; 1500]);
        thief.hear();
        thief.answer(Response::Done, &[]);
        let progress = thief.push_whole(&package.build.signed_as(signer, |_| ()), 0);
        assert!(matches!(progress, Some(Progress::Downloaded(_))), "{signer:?}");
    }
}

#[test]
fn a_node_asks_ever_less_often_for_an_image_that_the_gateway_cannot_serve() {
    let package = Build::mended(2).signed();
    let mut thief = Thief::new(&[]);
    for (rest, is_updating) in [(20, true), (40, true), (80, false), (160, false)] {
        thief.offer(&package, 0);
        thief.serve(&package, |_| None);
        thief.answer(Response::Later { seconds: 20 }, &[]);
        assert_eq!((thief.hear(), thief.script.node.is_updating()), (None, is_updating));
        thief.script.now = thief.script.now.after_millis(rest * 1000);
        assert_eq!(thief.script.node.deadline(), Some(thief.script.now));
    }
}

#[test]
fn the_application_and_a_trial_hold_back_each_step() {
    let build = Build { conduct: Conduct::Dithers, ..Build::mended(2) };
    let (package, later) = (build.signed(), Build::mended(3).signed());
    let mut thief = Thief::new(&[build]);
    thief.script.node.set_update_consent(Consent::Nothing);
    assert_eq!(thief.push_whole(&package, 0), None);

    thief.script.node.set_update_consent(Consent::Download);
    thief.offer(&package, 0);
    thief.serve(&package, |offset| Some(plain(part(&package.image, offset))));
    thief.answer(Response::Install, &[]);
    assert!(!thief.script.node.wants_restart());

    thief.script.node.set_update_consent(Consent::Install);
    thief.tell(Response::Install, &[]);
    assert!(thief.script.node.wants_restart());

    thief.begin_trial();
    let erases = thief.erases();
    assert_eq!(thief.push_whole(&later, 0), None);
    assert!(thief.script.node.is_on_trial() && thief.erases() == erases);
}
