//! `send` and `command`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fyber::input::time::parse_duration;
use fyber::output::count;
use fyber_gateway::{
    BatchInfo, CommandInfo, CommandQuery, CommandState, DEFAULT_COMMAND_EXPIRY, Gateway, Timestamp,
};
use serde::Serialize;

use super::selection::{self, CRITERIA, Criteria, Tagged, device_name};
use crate::console::{Console, ago, or_dash, warning, when};

#[derive(clap::Args)]
#[command(group = selection::group().required(false))]
#[command(
    override_usage = "fyber send [OPTIONS] <NAME|--file <FILE>|--from-class <CLASS>|--tag <KEY=VALUE>|--all> <TEXT>"
)]
pub(super) struct Send {
    /// The device's name; leave it out if an option selects the devices
    // It then holds the command. Clap's own way to skip it refuses options between the two.
    #[arg(allow_negative_numbers = true)]
    name: String,
    /// The command, of at most 512 bytes
    #[arg(allow_negative_numbers = true)]
    #[arg(required_unless_present_any = CRITERIA, conflicts_with_all = CRITERIA)]
    text: Option<String>,
    /// The command is bytes in hexadecimal, such as 0100f09c
    #[arg(long)]
    hex: bool,
    #[command(flatten)]
    criteria: Criteria,
    /// Drop it if it has not run by then [default: 7d]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    expires: Option<Duration>,
    /// Wait this long for its result, and fail unless it is done on every device
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Do not queue it for a device that has had a command with this key
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

impl Send {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        let text = self.text.as_ref().unwrap_or(&self.name);
        let text = &if self.hex { from_hex(text)? } else { text.as_bytes().to_vec() };
        let key = self.idempotency_key.as_deref();
        let expires = self.expires.unwrap_or(DEFAULT_COMMAND_EXPIRY);
        if self.text.is_none() {
            let names = self.criteria.resolve()?.names(gateway)?;
            let mut sent = gateway.send_batch(&names, text, expires, key)?;
            let id = sent.info.batch;
            if let Some(wait) = self.wait {
                sent.info = poll(wait, || gateway.batch(id), |batch| batch.pending() == 0)?;
            }
            report(&sent, &sent.info, console)?;
            if let [first, ..] = &sent.skipped[..] {
                let devices = count(sent.skipped.len(), "device");
                anyhow::bail!(
                    "it was not queued for {devices}, such as {first:?}, with too many commands pending"
                );
            }
            let undone = sent.info.devices - sent.info.states[&CommandState::Done];
            ensure!(
                self.wait.is_none() || undone == 0,
                "it is not done on {}; see `fyber command list --batch {id}`",
                count(undone, "device")
            );
            return Ok(());
        }
        let command = gateway.send_command_once(&device_name(&self.name)?, text, expires, key)?;
        let id = command.id;
        let Some(wait) = self.wait else {
            let (device, expires) = (&command.device, when(command.expires));
            let sentence = format!("Queued command {id} for {device}. It expires {expires}.");
            return console.result(&command, sentence);
        };
        let command = poll(wait, || gateway.command(id), |command| !command.state.is_pending())?;
        list(std::slice::from_ref(&command), console)?;
        let state = &command.state;
        ensure!(!state.is_pending(), "command {id} has no result yet; see `fyber command list`");
        ensure!(matches!(state, CommandState::Done), "command {id} ended as {state}");
        Ok(())
    }
}

/// Takes digits as data sheets and debuggers print them: `0x01 0x00`, `01:00` or `0100`.
fn from_hex(text: &str) -> Result<Vec<u8>> {
    let groups =
        text.split([' ', ':', ',']).map(|group| hex::decode(group.trim_start_matches("0x")));
    let groups: Vec<_> =
        groups.collect::<Result<_, _>>().ok().context("--hex takes pairs of hexadecimal digits")?;
    Ok(groups.concat())
}

/// Looks until it has ended, or `wait` has passed.
fn poll<T>(
    wait: Duration,
    look: impl Fn() -> fyber_gateway::Result<T>,
    has_ended: fn(&T) -> bool,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let (began, found) = (Instant::now(), look()?);
        if has_ended(&found) || start.elapsed() >= wait {
            return Ok(found);
        }
        // A large batch takes a while to count.
        std::thread::sleep(Duration::from_millis(100).max(4 * began.elapsed()));
    }
}

fn report(object: &impl Serialize, batch: &BatchInfo, console: &mut Console) -> Result<()> {
    let states = batch.states.iter().filter(|(_, commands)| **commands > 0);
    let states = Vec::from_iter(states.map(|(state, commands)| format!("{commands} {state}")));
    let (id, devices) = (batch.batch, count(batch.devices, "device"));
    console.result(object, format_args!("Batch {id}, for {devices}: {}.", states.join(", ")))
}

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// List commands and their results, oldest first
    List {
        /// Only this device's
        #[arg(long, value_name = "NAME", value_parser = device_name)]
        device: Option<String>,
        #[command(flatten)]
        tagged: Tagged,
        /// Only those of this batch
        #[arg(long, value_name = "ID")]
        batch: Option<u64>,
        /// Only those that are waiting, or sent but unanswered
        #[arg(long)]
        pending: bool,
    },
    /// Cancel a command that has not been sent yet
    Cancel {
        /// The command's id
        id: u64,
    },
    /// Show how a command for many devices has gone
    Batch {
        /// The batch's id
        id: u64,
        /// First cancel those of its commands that have not been sent
        #[arg(long)]
        cancel: bool,
    },
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::List { device, tagged, batch, pending } => {
                let mut query = CommandQuery::default();
                (query.device, query.tags, query.batch) = (device, tagged.tags, batch);
                let mut commands = gateway.find_commands(&query)?;
                commands.retain(|command| !pending || command.state.is_pending());
                list(&commands, console)
            }
            Self::Cancel { id } => {
                let command = gateway.cancel_command(id)?;
                console.result(
                    &command,
                    format_args!("Cancelled command {id} for {}.", command.device),
                )
            }
            Self::Batch { id, cancel } => {
                let batch = if cancel { gateway.cancel_batch(id)? } else { gateway.batch(id)? };
                report(&batch, &batch, console)
            }
        }
    }
}

pub(super) fn list(commands: &[CommandInfo], console: &mut Console) -> Result<()> {
    let horizon = Timestamp::now().unix_millis() + 60_000;
    let is_ahead = |it: &&CommandInfo| it.state.is_pending() && it.created.unix_millis() > horizon;
    if let Some(CommandInfo { id, .. }) = commands.iter().find(is_ahead) {
        warning(format_args!("command {id} is dated ahead of the clock, which holds it back"));
    }
    let text = |bytes: &Vec<u8>| {
        String::from_utf8(bytes.clone()).unwrap_or_else(|_| format!("0x{}", hex::encode(bytes)))
    };
    let headings = ["ID", "DEVICE", "STATE", "QUEUED", "EXPIRES", "COMMAND", "RESULT"];
    console.list(commands, headings, |command| {
        [
            command.id.to_string(),
            command.device.clone(),
            command.state.to_string(),
            ago(command.created),
            or_dash(command.state.is_pending().then(|| ago(command.expires))),
            text(&command.command),
            or_dash(command.result.as_ref().filter(|result| !result.is_empty()).map(text)),
        ]
    })
}
