use fyber_proto::{Credential, CredentialError};

/// The layout, spelled out: one unknown suite, then a `fyber576` key.
fn sample() -> Vec<u8> {
    let keys = [&[0x1f, 0, 3, 0, 1, 2, 3, 0x01, 7][..], &871_u16.to_le_bytes(), &[9; 871]].concat();
    let length = (7 + 48 + keys.len() + 4) as u16;
    let body = [&b"FYBC\x01"[..], &length.to_le_bytes(), &[0xd1; 16], &[0x5e; 32], &keys].concat();
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&body);
    [&body[..], &crc.to_le_bytes()].concat()
}

#[test]
fn a_credential_is_read_from_the_front_of_a_flash_page() {
    let credential = Credential::parse([sample(), vec![0xff; 100]].concat()).unwrap();
    assert_eq!(credential.as_bytes(), sample());
    assert_eq!((credential.device_id().0, *credential.seed().expose()), ([0xd1; 16], [0x5e; 32]));
    let keys: Vec<_> =
        credential.gateway_keys().map(|key| (key.suite.name(), key.id, key.public_key)).collect();
    assert_eq!(keys, [("fyber576", 7, &[9; 871][..])]);
    assert!(!format!("{credential:?}").contains("94"), "the seed is printed");
}

#[test]
fn any_damage_is_named() {
    let error = |bytes: &[u8]| Credential::parse(bytes).unwrap_err();
    for blank in [&[][..], &[0xff; 4096], &[0; 4096]] {
        assert_eq!(error(blank), CredentialError::Blank);
    }
    assert_eq!(error(b"name,class\n"), CredentialError::NotACredential);
    assert_eq!(error(b"FYBC\x02\0\0"), CredentialError::Version(2));
    let good = sample();
    for at in 7..good.len() {
        assert_eq!(error(&good[..at]), CredentialError::Truncated);
        let mut flipped = good.clone();
        flipped[at] ^= 0x10;
        assert_eq!(error(&flipped), CredentialError::Damaged);
    }
    for length in 0..64 {
        assert_eq!(
            error(&[b"FYBC\x01", &[length, 0][..], &good[7..]].concat()),
            CredentialError::Damaged
        );
    }
}
