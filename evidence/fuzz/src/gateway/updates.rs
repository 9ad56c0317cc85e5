//! Firmware updates: the images, what a device says of them, and what it may be told.

use std::sync::LazyLock;

use fyber_fuzz::{Input, reach};
use fyber_gateway::{BadPackage, Gateway, Package, RolloutOptions};
use fyber_proto::update::patch::{self, Bounds, Images, WORD};
use fyber_proto::update::{Consent, ContentId, Manifest, ManifestId, Part, Progress, Report};
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::{Malformed, Reader};

const BOARD: &str = "board";
const IMAGE_SIZE: u32 = 700;
const SIGNATURE: [u8; 2420] = [0x5a; 2420];
/// The first is the one that is usually deployed, and the last the one that devices run.
const VERSIONS: [(&str, u64); 3] = [("2", 2), ("3", 3), ("1", 1)];

static PACKAGES: LazyLock<[Package<'static>; 3]> = LazyLock::new(|| {
    VERSIONS.map(|(version, sequence)| {
        let mut image: Vec<u8> = (0..IMAGE_SIZE).map(|at| (at * at / 7) as u8).collect();
        image[300..].rotate_right(sequence as usize);
        let (size, hash) = (IMAGE_SIZE, Package::hash_of(&image));
        let manifest = Manifest { board: BOARD, version, sequence, size, hash, placement: None };
        let file = Package::build(&manifest, &image, |_| Ok::<_, BadPackage>(SIGNATURE.into()));
        Package::parse(file.unwrap().leak()).unwrap()
    })
});

fn id(package: &Package<'_>) -> ManifestId {
    ManifestId::of(package.manifest_bytes())
}

fn any_manifest(input: &mut Input<'_>) -> ManifestId {
    PACKAGES.get(input.below(4)).map_or(ManifestId([0; 8]), id)
}

pub fn add_images(gateway: &mut Gateway) {
    for package in &*PACKAGES {
        gateway.add_image(package).unwrap();
    }
}

/// Any of these may be refused. Removing an image is left out, since it waits on the real clock.
pub fn steer(gateway: &mut Gateway, name: &str, input: &mut Input<'_>) {
    let (action, (version, _)) = (input.below(5), input.pick(&VERSIONS));
    let mut options = RolloutOptions::default();
    (options.max_downloads, options.pause_after) = (Some(1), Some(1));
    match action {
        0 => drop(gateway.deploy(version, &[name], 100, &options)),
        1 => drop(gateway.pause_rollout(version)),
        2 => drop(gateway.resume_rollout(version, &options)),
        3 => drop(gateway.cancel_rollout(version)),
        _ => drop(gateway.retry_update(version, &[name])),
    }
}

pub fn any_report<'a>(input: &mut Input<'a>) -> Request<'a> {
    let progress = match (input.below(5), any_manifest(input)) {
        (0, _) => Progress::Idle,
        (1, manifest) => Progress::Downloading(manifest),
        (2, manifest) => Progress::Downloaded(manifest),
        (3, _) => Progress::Trial,
        (_, manifest) => {
            Progress::GaveUp { manifest, round: input.number() as u32, reason: input.byte().into() }
        }
    };
    let sequence = 1 ^ input.number();
    let consent = input.pick(&[Consent::Install, Consent::Download, Consent::Nothing]);
    let board = if input.flag() { input.text() } else { BOARD };
    Request::Update { report: Report { board, sequence, consent, progress } }
}

pub fn any_fetch(input: &mut Input<'_>) -> Request<'static> {
    let part = match input.below(6) {
        0 => Part::Signature,
        1 => Part::Image { base: None },
        other => {
            let hash = PACKAGES.get(other - 2).map_or([0; 32], Package::hash);
            Part::Image { base: Some(ContentId::of(&hash)) }
        }
    };
    let (manifest, offset) = (any_manifest(input), input.number() as u32);
    Request::Fetch { manifest, part, offset, room: 200 ^ input.word() }
}

/// Whatever is offered or sent is part of a package, and is what `request` asked for.
pub fn check(gateway: &Gateway, request: Option<&[u8]>, response: Response<'_>, tail: &[u8]) {
    let deployed = |manifest: ManifestId| {
        let package = PACKAGES.iter().find(|it| id(it) == manifest).expect("an unknown image");
        assert!(gateway.rollout(package.version()).is_ok(), "an image that was never deployed");
        package
    };
    match (response, request.map(|request| Reader(request).get::<Request<'_>>())) {
        (Response::Offer { signature_size, .. }, _) => {
            reach("an offer");
            assert_eq!(
                deployed(ManifestId::of(tail)).signature().len(),
                usize::from(signature_size)
            );
        }
        (Response::Later { seconds }, _) => {
            reach("a wait for a place");
            assert!((1..=3600).contains(&seconds), "a wait of {seconds} s");
        }
        (_, None) => (),
        (Response::Install, Some(Ok(Request::Update { report }))) => {
            reach("a go-ahead to install");
            let (Progress::Downloaded(image), Consent::Install) = (report.progress, report.consent)
            else {
                panic!("a go-ahead for {report:?}");
            };
            assert!(deployed(image).sequence() > report.sequence, "a go-ahead for an old image");
        }
        (Response::Data, Some(Ok(Request::Fetch { manifest, part, offset, room }))) => {
            assert!((1..=room.into()).contains(&tail.len()), "{} bytes of data", tail.len());
            check_data(deployed(manifest), part, offset, tail);
        }
        (response, request) => panic!("{response:?} answers {request:?}"),
    }
}

fn check_data(package: &Package<'_>, part: Part, offset: u32, data: &[u8]) {
    let Part::Image { base } = part else {
        return assert!(SIGNATURE[offset as usize..].starts_with(data), "a wrong signature");
    };
    let base = PACKAGES.iter().find(|it| Some(ContentId::of(&it.hash())) == base);
    let mut slots = Slots { old: base.map_or(&[], Package::image), new: Vec::new() };
    let bounds = Bounds { offset, size: IMAGE_SIZE, base_size: slots.old.len() as u32 };
    patch::apply(data, bounds, &mut slots).expect("a block that cannot be applied");
    assert!(package.image()[offset as usize..].starts_with(&slots.new), "a wrong block");
    if slots.new.len() > data.len() + WORD {
        reach("a patch");
    }
}

struct Slots<'a> {
    old: &'a [u8],
    new: Vec<u8>,
}

impl Images for Slots<'_> {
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
