//! `key`: the gateway's own keys.

use std::path::PathBuf;

use anyhow::Result;
use fyber_gateway::Gateway;
use fyber_proto::KeyId;
use serde_json::json;

use super::suggest_force;
use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// List the keys, and how many devices need each
    List,
    /// Add a key, to which every device moves when it is next heard from
    Add {
        /// A new folder for a backup that holds the new key; older backups would lock out the
        /// devices that have moved
        #[arg(long, value_name = "FOLDER")]
        backup: PathBuf,
    },
    /// Erase a key that no device needs any more
    Retire {
        /// The key's id
        id: KeyId,
        /// Erase it even so, and lock out the devices that need it
        #[arg(long)]
        force: bool,
    },
    /// Write the public keys and the classes, from which a factory makes credentials
    Export {
        /// A new file for them
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::List => {
                console.list(&gateway.keys()?, ["ID", "STATE", "CREATED", "DEVICES"], |key| {
                    let state = if key.current { "current" } else { "old" };
                    [
                        key.id.to_string(),
                        state.into(),
                        key.created.to_string(),
                        key.devices.to_string(),
                    ]
                })
            }
            Self::Add { backup } => {
                let id = gateway.add_key(&backup)?;
                let backup = backup.display().to_string();
                let sentence = format!(
                    "Key {id} is now current, and {backup} replaces every earlier backup. \
                     Watch the fleet move with `fyber key list`."
                );
                console.result(&json!({ "id": id, "backup": backup }), sentence)
            }
            Self::Retire { id, force } => {
                gateway.retire_key(id, force).map_err(suggest_force)?;
                console.result(&json!({ "retired": id }), format_args!("Retired key {id}."))
            }
            Self::Export { out } => {
                gateway.public_keys()?.write(&out)?;
                let file = out.display().to_string();
                let sentence =
                    format!("Wrote the public keys to {file}, for `fyber credential make`.");
                console.result(&json!({ "file": file }), sentence)
            }
        }
    }
}
