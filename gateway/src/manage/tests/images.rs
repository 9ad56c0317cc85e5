//! Images in the store, and in its copies.

use tempfile::TempDir;

use super::*;
use crate::NewDevice;
use crate::core::job::ReadImage;
use crate::store::IMAGE_STEP;
use crate::store::tests::{spoil, test_database};

/// Takes more than one transaction, and ends within a chunk.
fn long_image() -> Vec<u8> {
    (0..IMAGE_STEP + 20_000).map(|at| (at % 251) as u8).collect()
}

/// What the core would be given.
fn read(gateway: &mut Gateway, id: ManifestId) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        match ask(&mut gateway.store, 0, ReadImage { id, offset: bytes.len() }) {
            piece if piece.is_empty() => return bytes,
            piece => bytes.extend(piece),
        }
    }
}

/// A gateway in `gateway`, which has deployed the [`long_image`] to its one device.
fn in_a_folder(database: Option<Database>) -> (TempDir, Gateway, ManifestId) {
    let scratch = tempfile::tempdir().unwrap();
    let mut gateway = Gateway::init_on(scratch.path().join("gateway"), database.as_ref()).unwrap();
    gateway.enrol(&[NewDevice::new("a").class("constrained")]).unwrap();
    let id = add(&mut gateway, &package("2", BOARD, u64::MAX, &long_image())).unwrap();
    gateway.deploy("2", &["a"], 100, &Default::default()).unwrap();
    (scratch, gateway, id)
}

#[track_caller]
fn assert_same(copy: &mut Gateway, gateway: &Gateway, id: ManifestId) {
    assert!(read(copy, id) == long_image());
    assert_eq!(copy.images().unwrap(), gateway.images().unwrap());
    assert_eq!(copy.rollouts().unwrap(), gateway.rollouts().unwrap());
    assert_eq!(copy.updates(None).unwrap(), gateway.updates(None).unwrap());
}

#[test]
fn images_keep_to_their_budget_and_a_sequence_names_one() {
    let gateway = &mut Fleet::new(0).gateway;
    gateway.config.updates.max_size = 1000;
    let [three, four] = [3, 4].map(|sequence| package("3", BOARD, sequence, &[7; 600]));
    assert_eq!(add(gateway, &three).unwrap(), add(gateway, &three).unwrap());
    assert_refused(add(gateway, &four), "raise `updates.max_size`");
    assert_refused(add(gateway, &package("4", BOARD, 3, b"other")), "has the sequence 3");
    gateway.remove_image(BOARD, 3).unwrap();
    add(gateway, &four).unwrap();
    let sequences: Vec<_> = gateway.images().unwrap().iter().map(|it| it.sequence).collect();
    assert_eq!(sequences, [2, 4]);
}

#[test]
fn an_image_that_was_half_written_does_not_count_and_is_cleared_away() {
    let gateway = &mut Fleet::new(1).gateway;
    let file = package("3", BOARD, 3, &long_image());
    let package = Package::parse(&file).unwrap();
    let id = ManifestId::of(package.manifest_bytes());
    gateway.store.begin_image(package.manifest_bytes(), package.signature(), u64::MAX).unwrap();
    gateway.store.write_image(id, 0, &package.image()[..IMAGE_STEP]).unwrap();
    assert!(gateway.store.finish_image(id, gateway.now()).is_err());
    assert_refused(gateway.deploy("3", &["0"], 100, &Default::default()), "no image has");
    gateway.remove_image(BOARD, 2).unwrap();
    assert!(gateway.images().unwrap().is_empty() && read(gateway, id).is_empty());
}

#[test]
fn an_image_stays_while_devices_wait_for_it_and_takes_its_rollout_along() {
    let mut fleet = Fleet::deployed(2, options(|_| ()));
    fleet.bring(0, Installed);
    assert_refused(fleet.gateway.remove_image(BOARD, 2), "cancel its rollout first");
    assert_refused(fleet.gateway.remove_image(BOARD, 3), "no image for");
    fleet.gateway.cancel_rollout("2").unwrap();
    fleet.gateway.remove_image(BOARD, 2).unwrap();
    assert_eq!((fleet.gateway.rollouts().unwrap(), fleet.state(0)), (vec![], None));
    assert_eq!(read(&mut fleet.gateway, fleet.image), b"");
}

#[test]
fn a_backup_and_a_salvage_have_the_images_and_the_rollouts() {
    let (scratch, gateway, id) = in_a_folder(test_database());
    let [dir, backup, saved] = ["gateway", "backup", "saved"].map(|it| scratch.path().join(it));
    gateway.backup(&backup).unwrap();
    assert_eq!(Gateway::salvage(&dir, None, &saved).unwrap().missing, [""; 0]);
    for copy in [backup, saved] {
        assert_eq!(Gateway::check(&copy, None).unwrap().problems, [""; 0]);
        assert_same(&mut Gateway::open(&copy).unwrap(), &gateway, id);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_to_postgresql_takes_the_images_and_the_rollouts() {
    let (scratch, gateway, id) = in_a_folder(None);
    let [dir, backup] = ["gateway", "backup"].map(|it| scratch.path().join(it));
    gateway.backup(&backup).unwrap();
    let database = test_database().expect("FYBER_TEST_DATABASE is not set");
    assert_same(
        &mut Gateway::migrate(&backup, Some(&database)).unwrap(),
        &Gateway::open(dir).unwrap(),
        id,
    );
}

#[test]
fn a_check_finds_a_damaged_image_a_salvage_leaves_it_out_and_adding_it_again_mends_it() {
    let (scratch, mut gateway, id) = in_a_folder(test_database());
    let dir = scratch.path().join("gateway");
    let damage = [
        "DELETE FROM image_chunks WHERE number = 3",
        "UPDATE image_chunks SET bytes = (SELECT bytes FROM image_chunks WHERE number = 0)",
        "UPDATE images SET signature_hash = substr(signature, 1, 32)",
        "UPDATE images SET manifest = substr(manifest, 2), content_id = id",
    ];
    for (number, sql) in damage.into_iter().enumerate() {
        spoil(&gateway.store, sql);
        let problems = Gateway::check(&dir, None).unwrap().problems;
        assert_eq!(problems, [r#"the image of "2" for "nrf52840" is damaged; add it again"#]);
        let saved = scratch.path().join(number.to_string());
        let missing = Gateway::salvage(&dir, None, &saved).unwrap().missing;
        assert_eq!(
            missing,
            [r#"the image of "2" for "nrf52840"; add and deploy its package again"#]
        );
        assert_eq!(Gateway::check(&saved, None).unwrap().problems, [""; 0]);
        let mut saved = Gateway::open(&saved).unwrap();
        assert_eq!(saved.images().unwrap(), []);
        add(&mut saved, &package("2", BOARD, u64::MAX, &long_image())).unwrap();
        assert_eq!(saved.rollouts().unwrap(), gateway.rollouts().unwrap());

        add(&mut gateway, &package("2", BOARD, u64::MAX, &long_image())).unwrap();
        assert_eq!(Gateway::check(&dir, None).unwrap().problems, [""; 0]);
        assert!(read(&mut gateway, id) == long_image());
    }
}

#[test]
fn a_damaged_rollout_is_found_and_salvaged_around() {
    for sql in ["UPDATE rollouts SET state = 'runninf'", "UPDATE updates SET round = -1"] {
        let (scratch, gateway, _) = in_a_folder(test_database());
        let [dir, saved] = ["gateway", "saved"].map(|it| scratch.path().join(it));
        spoil(&gateway.store, sql);
        assert_ne!(Gateway::check(&dir, None).unwrap().problems, [""; 0]);
        assert_ne!(Gateway::salvage(&dir, None, &saved).unwrap().missing, [""; 0]);
        assert_eq!(Gateway::check(&saved, None).unwrap().problems, [""; 0]);
        assert_eq!(Gateway::open(&saved).unwrap().updates(None).unwrap(), []);
    }
}
