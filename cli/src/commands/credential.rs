//! `credential`: what a factory or a workbench does, away from the gateway.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fyber::firmware::{Board, intel_hex};
use fyber::host::read_credential;
use fyber::input::roster::Roster;
use fyber_gateway::PublicKeys;
use serde_json::json;

use super::device::summary;
use crate::console::{self, Console};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Make credentials from the gateway's public keys, and a manifest to send back; safe to run
    /// again
    Make {
        /// A table with the columns `name` and, optionally, `class`
        file: PathBuf,
        /// What `fyber key export` wrote
        #[arg(long, value_name = "FILE")]
        keys: PathBuf,
        /// The class for rows that name none
        #[arg(long)]
        class: Option<String>,
        /// Make this column's cells tags, which the manifest carries; may be repeated
        #[arg(long, value_name = "NAME")]
        tag_column: Vec<String>,
        /// The folder that gets NAME.cred for each device
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
        /// The file for the devices' public keys, which `fyber device import-manifest` reads
        #[arg(long, value_name = "FILE")]
        manifest: PathBuf,
    },
    /// Turn a credential into Intel HEX for a board's credential region
    #[command(group = clap::ArgGroup::new("region").required(true))]
    Hex {
        /// The credential
        file: PathBuf,
        /// The board whose memory map gives the address
        #[arg(long, group = "region", ignore_case = true)]
        board: Option<Board>,
        /// The region's address, such as 0xFC000
        #[arg(long, group = "region", value_parser = parse_address)]
        address: Option<u32>,
        /// A new file for the result, which is as secret as the credential [default: print it]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Check a credential, and show its device id and suites
    Show {
        /// The credential
        file: PathBuf,
    },
}

/// Only with the prefix: 08110000 could be meant either way, and flashing the wrong place is costly.
fn parse_address(text: &str) -> Result<u32> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let address = text.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    address.context("expected 0x and up to eight hexadecimal digits")
}

impl Action {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        match self {
            Self::Make { file, keys, class, tag_column, out, manifest } => {
                let roster = Roster::read_tagged(&file, class.as_deref(), &tag_column)?;
                console::remarks(&roster.remarks);
                let progress = console::progress("making");
                let made = PublicKeys::read(&keys)?.manufacture(
                    &roster.devices,
                    &out,
                    &manifest,
                    progress,
                );
                let made = made.map_err(|error| roster.locate(error))?;
                let next = format!(" Send {} to the gateway's operator.", manifest.display());
                console.result(&made, summary("Made credentials for", &made) + &next)
            }
            Self::Hex { file, board, address, out } => {
                let region = board.map(Board::region).or(address.map(|at| (at, usize::MAX)));
                hex(&file, region.context("pass --board or --address")?, out.as_deref(), console)
            }
            Self::Show { file } => {
                let credential = read_credential(&file)?;
                let (id, bytes) = (credential.device_id().to_string(), credential.as_bytes().len());
                let keys = || credential.gateway_keys();
                let suites: Vec<_> = keys().map(|key| key.suite.name()).collect();
                let key_id = keys().next().map(|key| key.id);
                if console.json {
                    let object =
                        json!({ "id": id, "bytes": bytes, "suites": suites, "key_id": key_id });
                    return console.object(&object);
                }
                console.facts([
                    ("id", Some(id)),
                    ("bytes", Some(bytes.to_string())),
                    ("suites", Some(suites.join(", "))),
                    ("gateway key", key_id.map(|id| id.to_string())),
                ])
            }
        }
    }
}

fn hex(file: &Path, region: (u32, usize), out: Option<&Path>, console: &mut Console) -> Result<()> {
    let credential = read_credential(file)?;
    let ((address, room), bytes) = (region, credential.as_bytes().len());
    ensure!(bytes <= room, "the credential has {bytes} bytes, but the board's region only {room}");
    let text = intel_hex(address, credential.as_bytes())?;
    let Some(out) = out else { return console.bytes(&*text) };
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(out);
    let mut created = created.with_context(|| format!("cannot create {}", out.display()))?;
    if let Err(error) = created.write_all(text.as_bytes()) {
        // Half an image would flash without complaint.
        let _ = std::fs::remove_file(out);
        return Err(error).with_context(|| format!("cannot write {}", out.display()));
    }
    let out = out.display().to_string();
    let sentence = format!("Wrote {out}: {bytes} bytes at {address:#010x}.");
    console.result(&json!({ "file": out, "address": address, "bytes": bytes }), sentence)
}
