//! With the feature `updates`, reads the public keys that `FYBER_UPDATE_KEYS` names.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "updates")]
    if let Err(problem) = update_keys::embed() {
        println!("cargo::error=FYBER_UPDATE_KEYS: {problem}");
    }
}

#[cfg(feature = "updates")]
mod update_keys {
    use std::path::Path;
    use std::{env, fs};

    use spki::{Document, ObjectIdentifier, SubjectPublicKeyInfoRef};

    /// ML-DSA-44, 65 and 87, each with the length of its keys.
    const ALGORITHMS: [(ObjectIdentifier, usize); 3] = [
        (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.17"), 1312),
        (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.18"), 1952),
        (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.19"), 2592),
    ];

    pub fn embed() -> Result<(), String> {
        println!("cargo::rerun-if-env-changed=FYBER_UPDATE_KEYS");
        let setting = env::var("FYBER_UPDATE_KEYS").unwrap_or_default();
        let mut keys = Vec::new();
        for path in setting.split(',').filter(|path| !path.is_empty()) {
            let key = read(Path::new(path)).map_err(|problem| format!("{path}: {problem}"))?;
            if keys.contains(&key) {
                return Err(format!("{path}: this key is named twice"));
            }
            keys.push(key);
        }
        if keys.len() < 2 {
            return Err("name two or more public keys, so that one can replace another that is \
                lost, as in /keys/main.pub,/keys/spare.pub; `fyber update keygen` makes them"
                .into());
        }
        let slices: String = keys.iter().map(|key| format!("&{key:?},")).collect();
        let out = env::var("OUT_DIR").map_err(|error| error.to_string())?;
        fs::write(out + "/update_keys.rs", format!("&[{slices}]")).map_err(|it| it.to_string())
    }

    fn read(path: &Path) -> Result<Vec<u8>, String> {
        if path.is_relative() {
            return Err("give the whole path, since Cargo builds in another folder".into());
        }
        println!("cargo::rerun-if-changed={}", path.display());
        let file = fs::read(path).map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&file);
        if text.contains("PRIVATE KEY") {
            return Err("this is a private key; name the file that ends in .pub".into());
        }
        decode(&text).ok_or("this is no public key of ML-DSA in PEM".into())
    }

    fn decode(text: &str) -> Option<Vec<u8>> {
        let (_, document) = Document::from_pem(text).ok()?;
        let info: SubjectPublicKeyInfoRef<'_> = document.decode_msg().ok()?;
        let key = info.subject_public_key.as_bytes()?;
        ALGORITHMS.contains(&(info.algorithm.oid, key.len())).then(|| key.to_vec())
    }
}
