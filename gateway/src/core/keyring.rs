//! The gateway's seeds, and the static keys that derive from them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use fyber_proto::hash::{KeyHash, MacKey};
use fyber_proto::kem::{ExpandedKey, PrivateKey, Role};
use fyber_proto::{GatewayKey, KeyId, Secret, Suite};

/// The seeds that a gateway serves. Nodes are enrolled with, and moved to, the current one.
pub struct Keyring {
    current: KeyId,
    seeds: BTreeMap<KeyId, Seed>,
}

struct Seed {
    secret: Secret,
    /// Derived on first use: most fleets need two or three of the suites.
    keys: BTreeMap<Suite, OnceLock<Option<Arc<StaticKey>>>>,
}

pub(crate) struct StaticKey {
    pub(crate) private: ExpandedKey,
    pub(crate) public: Vec<u8>,
    pub(crate) hash: KeyHash,
    pub(crate) filter: MacKey,
}

impl Keyring {
    /// A keyring whose current seed is `seed`.
    pub fn new(current: KeyId, seed: Secret) -> Self {
        Self { current, seeds: BTreeMap::new() }.serving(current, seed)
    }

    /// Also serves `seed`, unless `id` is taken.
    pub fn serving(mut self, id: KeyId, seed: Secret) -> Self {
        let keys = Suite::ALL.iter().map(|&suite| (suite, OnceLock::new())).collect();
        self.seeds.entry(id).or_insert(Seed { secret: seed, keys });
        self
    }

    /// The id of the current seed.
    pub fn current(&self) -> KeyId {
        self.current
    }

    /// Whether the seed with this id is served.
    pub fn serves(&self, id: KeyId) -> bool {
        self.seeds.contains_key(&id)
    }

    /// The current public key for `suite`.
    pub fn public_key(&self, suite: Suite) -> Option<GatewayKey<'_>> {
        let key = self.key(self.current, suite)?;
        Some(GatewayKey { suite, id: self.current, public_key: &key.public })
    }

    pub(crate) fn key(&self, id: KeyId, suite: Suite) -> Option<&Arc<StaticKey>> {
        let seed = self.seeds.get(&id)?;
        let derive = || {
            let mut public = vec![0; suite.public_key_size()];
            let key_seed = Role::Gateway.key_seed(&seed.secret, suite);
            let private = PrivateKey::generate(suite, key_seed, &mut public).ok()?;
            let private = ExpandedKey::new(private).ok()?;
            let hash = KeyHash::of(&public);
            Some(Arc::new(StaticKey { private, public, hash, filter: hash.filter_key() }))
        };
        seed.keys.get(&suite)?.get_or_init(derive).as_ref()
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = self.seeds.keys();
        f.debug_struct("Keyring").field("current", &self.current).field("ids", &ids).finish()
    }
}
