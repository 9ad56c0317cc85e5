//! What a demonstration with a status page adds: tags, settings, a token and a rollout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fyber_gateway::{Gateway, Package, Rights, RolloutOptions, RolloutState, Scope, Target, Value};
use fyber_node::update::Firmware;

use super::device::FIRMWARE;
use crate::update::{Image, PrivateKey, Release};

const BOARD: &str = "fyber-demo";
const TOKEN: &str = "fyber-demo";
const SITES: [&str; 2] = ["demo-site=north", "demo-site=south"];
/// The places in the fleet of the device that lacks the signing key and of the one that goes back.
const DISTRUSTFUL: usize = 1;
const REVERTING: usize = 0;

/// One node's part in the rollout.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub(super) firmware: Firmware,
    /// Whether it comes back from an update on the old firmware.
    pub(super) reverts: bool,
}

/// What a node calls the firmware of this sequence.
pub(super) fn label(sequence: u64) -> String {
    format!("{FIRMWARE} 1.{sequence}")
}

/// Returns each device's role, and the file with a token that may steer the rollout.
pub(super) fn stage(
    gateway: &mut Gateway,
    dir: &Path,
    names: &[&str],
) -> Result<(Vec<Role>, PathBuf)> {
    // An earlier demonstration may have been killed.
    let token_file = dir.join("demo.token");
    strike(gateway, &token_file)?;
    for (index, site) in SITES.into_iter().enumerate() {
        let some = Vec::from_iter(names.iter().skip(index).step_by(SITES.len()));
        gateway.tag(&some, &[site.parse()?], &[])?;
        gateway.set_setting(&Target::Tag(site.parse()?), "led", &Value::Boolean(index == 0))?;
    }
    if let Some(&first) = names.first() {
        gateway.set_setting(&Target::Device(first.into()), "fan", &Value::Integer(3))?;
    }
    let mut rights = Rights::default();
    rights.scopes.insert(Scope::Deploy);
    crate::files::create(&token_file, 0o600, gateway.add_token(TOKEN, &rights)?.as_bytes())?;
    Ok((roll_out(gateway, names)?, token_file))
}

fn roll_out(gateway: &mut Gateway, names: &[&str]) -> Result<Vec<Role>> {
    // A folder that is used again has the images of earlier demonstrations.
    let earlier = gateway.images()?.into_iter().filter(|image| image.board == BOARD);
    let sequence = earlier.map(|image| image.sequence).max().unwrap_or(0).saturating_add(1);
    let (key, other_key) = (PrivateKey::throwaway()?, PrivateKey::throwaway()?);
    let version = label(sequence);
    let bytes = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(16 << 10));
    let release = Release { board: BOARD, version: &version, sequence };
    gateway.add_image(&Package::parse(&Image { address: None, bytes }.sign(release, &key)?)?)?;
    let mut options = RolloutOptions::default();
    options.max_downloads = Some(names.len().div_ceil(12) as u32);
    gateway.deploy(&version, names, 100, &options)?;

    let [trusting, distrustful] = [key, other_key].map(|key| {
        Firmware::new(BOARD, sequence - 1, 0, vec![&*key.public_key().into_bytes().leak()].leak())
    });
    let role = |index| Role {
        firmware: if index == DISTRUSTFUL { distrustful } else { trusting },
        reverts: index == REVERTING,
    };
    Ok((0..names.len()).map(role).collect())
}

/// Ends the rollout, whose devices would seem to have fallen silent, and withdraws the token.
pub(super) fn strike(gateway: &mut Gateway, token_file: &Path) -> Result<()> {
    for rollout in gateway.rollouts()? {
        if rollout.version.starts_with(FIRMWARE) && rollout.state != RolloutState::Cancelled {
            gateway.cancel_rollout(&rollout.version)?;
        }
    }
    if gateway.tokens()?.iter().any(|token| token.name == TOKEN) {
        gateway.revoke_token(TOKEN)?;
    }
    if token_file.exists() {
        std::fs::remove_file(token_file)?;
    }
    Ok(())
}
