//! The gateway's own files: its configuration, its keys, and what goes to and from a factory.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use fyber_fuzz::reach;
use fyber_gateway::{Config, Gateway, NewDevice, PublicKeys, check_device_name, testing};
use fyber_proto::Secret;

use crate::{Parser, SCRATCH, scratch_file, texts, with_crc};

pub const CONFIG: Parser = Parser {
    name: "config",
    seeds: || {
        texts(&[
            "listen = [\"[::]:7576\"]\ndefault_class = \"a\"\n[classes.a]\nsuites = [\"fyber576\"]\n\
             rekey_interval = \"1d 2h\"\nfull_interval = \"1.5months\"\n",
            "[retention]\nmax_age = \"365d\"\nmax_size = \"20GB\"\n[limits]\njobs = 1\nhandshakes = 9\n",
            "[http]\nlisten = \"127.0.0.1:7580\"\nrequire_token = true\n",
            "[mqtt]\nurl = \"mqtts://u:p@broker.example\"\nprefix = \"a/b\"\nmax_rate = 5\nca_file = \"a\"\n",
        ])
    },
    goals: &["a configuration"],
    check: config,
};

pub const KEY_FILE: Parser = Parser {
    name: "key-file",
    seeds: || {
        let with_retired = [&b"FYBK\x02"[..], &[1; 42], &[2; 41], &[0]].concat();
        vec![[&b"FYBK\x01"[..], &[1; 41], &[2; 41]].concat(), with_retired]
    },
    goals: &["a keyring", "a retired key"],
    check: key_file,
};

pub const FACTORY: Parser = Parser {
    name: "factory",
    seeds: || SITE.with_borrow(|site| site.1.clone()),
    goals: &["public keys", "a manifest"],
    check: factory,
};

fn config(bytes: &[u8]) {
    let config = match Config::read(scratch_file("fyber.toml", bytes)) {
        Ok(config) => config,
        Err(error) => return assert!(error.to_string().contains("fyber.toml"), "{error}"),
    };
    reach("a configuration");
    assert!(config.classes.contains_key(&config.default_class) && !config.listen.is_empty());
    for class in config.classes.values() {
        let intervals = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
        assert!(
            intervals.contains(&class.rekey_interval) && intervals.contains(&class.full_interval)
        );
        assert!(!class.suites.is_empty());
    }
    let limits = &config.limits;
    assert!([limits.handshakes, limits.jobs, limits.computations].iter().all(|&limit| limit > 0));
    assert!(config.retention.max_size.is_none_or(|size| size >= 1_000_000));
}

fn key_file(bytes: &[u8]) {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        Gateway::init(&*SCRATCH).unwrap();
        SCRATCH.clone()
    });
    thread_local! {
        // It reads its keys afresh for each question.
        static GATEWAY: Gateway = Gateway::open(&*FOLDER).unwrap();
    }
    for bytes in [bytes.to_vec(), with_crc(bytes)] {
        GATEWAY.with(|gateway| {
            let path = scratch_file("gateway.keys", &bytes);
            match gateway.keys() {
                Ok(keys) => {
                    reach("a keyring");
                    if keys.iter().any(|key| key.retired) {
                        reach("a retired key");
                    }
                    let entry_size = if bytes[4] == 1 { 41 } else { 42 };
                    let ids = bytes[5..bytes.len() - 4].chunks(entry_size).map(|entry| entry[0]);
                    assert!(keys.iter().map(|key| key.id).eq(ids));
                    let is_unique = |id| keys.iter().filter(|key| key.id == id).count() == 1;
                    assert!(keys.iter().all(|key| is_unique(key.id)), "two keys have one id");
                    assert!(keys.last().unwrap().current);
                }
                Err(error) => assert!(error.to_string().contains("gateway.keys"), "{error}"),
            }
            assert_eq!(fs::read(path).unwrap(), bytes, "the keys have been touched");
        });
    }
}

thread_local! {
    /// A gateway without devices; and its public keys, and a manifest made from them.
    static SITE: RefCell<(Gateway, Vec<Vec<u8>>)> = RefCell::new(site());
}

fn site() -> (Gateway, Vec<Vec<u8>>) {
    let mut config = Config::default();
    config.classes.retain(|name, _| name == "nist");
    config.default_class = "nist".into();
    let gateway = testing::gateway_in_memory(config, &Secret::default()).unwrap();
    let (keys, files) =
        (gateway.public_keys().unwrap(), ["keys", "manifest"].map(|it| SCRATCH.join(it)));
    keys.write(&files[0]).unwrap();
    keys.manufacture(&[NewDevice::new("pump")], &SCRATCH, &files[1], |_, _| ()).unwrap();
    (gateway, files.map(|file| fs::read(file).unwrap()).into())
}

fn factory(bytes: &[u8]) {
    let file = scratch_file("input", bytes);
    if let Ok(keys) = PublicKeys::read(&file) {
        reach("public keys");
        let copy = SCRATCH.join("copy");
        keys.write(&copy).unwrap();
        assert_eq!(PublicKeys::read(&copy).unwrap(), keys);
        fs::remove_file(copy).unwrap();
    }
    thread_local! {
        static EMPTY: RefCell<Option<Gateway>> = const { RefCell::new(None) };
    }
    let copy = || SITE.with_borrow_mut(|site| testing::backup_in_memory(&mut site.0).unwrap());
    let mut gateway = EMPTY.take().unwrap_or_else(copy);
    let imported = gateway.import_manifest(&file, false, |_, _| ());
    let devices = gateway.devices().unwrap();
    let Ok(imported) = imported else {
        assert!(devices.is_empty(), "a manifest that is refused has enrolled a device");
        return EMPTY.set(Some(gateway));
    };
    reach("a manifest");
    assert_eq!(imported.added, devices.len());
    devices.iter().for_each(|device| check_device_name(&device.name).unwrap());
    let again = gateway.import_manifest(&file, false, |_, _| ()).unwrap();
    assert_eq!((again.added, again.already_enrolled), (0, devices.len()));
}
