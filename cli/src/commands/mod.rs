//! The subcommands. Their doc comments are the help and the manual pages.

mod command;
mod credential;
mod demo;
mod device;
mod events;
mod follow;
mod gateway;
mod http;
mod inspect;
mod kem;
mod key;
mod life;
#[cfg(target_os = "linux")]
mod load;
mod manual;
mod mqtt;
mod node;
mod node_image;
mod node_program;
mod readings;
mod rescue;
mod selection;
mod setting;
mod tags;
mod token;
mod update;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use fyber_gateway::core::Class;
use fyber_gateway::{Database, Error, Gateway};
use tracing::level_filters::LevelFilter;

use crate::console::{self, Console};

const RESEARCH: &str = "Fyber is a research scheme: it is not standardised, and has had no \
                        independent cryptanalysis that we know of.";

/// A post-quantum secure link for sensor fleets
#[derive(Parser)]
#[command(name = "fyber", version, after_help = format!("Try `fyber demo` first.\n\n{RESEARCH}"))]
pub(crate) struct Cli {
    #[command(flatten, next_help_heading = "Global options")]
    global: Global,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct Global {
    /// The gateway's folder [default: $FYBER_DIR, else ./fyber-data]
    #[arg(long, global = true, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Keep the store in PostgreSQL: postgres://[USER[:PASSWORD]@]HOST[:PORT]/NAME [default:
    /// $FYBER_DATABASE, else `database` in fyber.toml, else wherever the folder last had it]
    // Text, since clap's errors would quote the password.
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,
    /// Print JSON, one object per line
    #[arg(long, global = true)]
    json: bool,
    /// How much to log: off, error, warn, info, debug or trace [default: info for serve, else warn]
    #[arg(long, global = true, value_name = "LEVEL", env = "FYBER_LOG")]
    log: Option<LevelFilter>,
}

#[derive(Subcommand)]
enum Action {
    /// Run a real gateway and a fleet of every class over loopback UDP
    Demo(demo::Demo),
    /// Create a gateway's keys, configuration and store; never overwrites
    Init,
    /// Run the gateway; SIGHUP reloads its configuration, and SIGTERM stops it
    Serve(gateway::Serve),
    /// Show the health of the gateway and the fleet
    Status,
    /// Enrol, inspect and change devices
    #[command(subcommand)]
    Device(device::Action),
    /// Be a node: send the readings on standard input, and print the commands received
    Node(Box<node::Node>),
    /// Print stored readings, in the order stored
    Readings(readings::Readings),
    /// Print what has happened, and what operators have done
    Events(events::Events),
    /// Give devices values that they keep, and see which have applied them
    #[command(subcommand, alias = "settings")]
    Setting(setting::Action),
    /// Queue a command for a device, or for many
    Send(command::Send),
    /// List commands with their results, or cancel one
    #[command(subcommand, alias = "commands")]
    Command(command::Action),
    /// Make, inspect and convert credentials; needs no gateway
    #[command(subcommand)]
    Credential(credential::Action),
    /// Rotate the gateway's keys, or export their public halves
    #[command(subcommand, alias = "keys")]
    Key(key::Action),
    /// Sign firmware, and roll it out to devices
    #[command(subcommand, alias = "updates")]
    Update(update::Action),
    /// Make and revoke tokens for the HTTP API
    #[command(subcommand, alias = "tokens")]
    Token(token::Action),
    /// See and replay what the MQTT broker has refused
    #[command(subcommand)]
    Mqtt(mqtt::Action),
    /// Check a configuration
    #[command(subcommand)]
    Config(gateway::ConfigAction),
    /// Make a consistent copy, also while serving; the copy works as a --dir
    Backup {
        /// A new folder for the copy
        folder: PathBuf,
    },
    /// Read the whole store, also while serving or on a read-only disk; fails unless all is sound
    Check,
    /// Copy all that can still be read of a damaged store, and say what is missing
    Salvage {
        /// A new folder for the copy
        folder: PathBuf,
    },
    /// Write SQLite's file anew, without any trace of what was deleted; nodes wait meanwhile
    Compact,
    /// Move the store from SQLite to the PostgreSQL database that --database names
    Migrate,
    /// Measure a gateway of its own under a fleet of real nodes, over loopback
    #[cfg(target_os = "linux")]
    Load(load::Load),
    /// List the parameter sets of the Fyber KEM
    Params,
    /// Print deterministic test vectors, one JSON object per line
    Vectors(kem::Vectors),
    /// Write the manual pages
    Manual {
        /// The folder for fyber.1 and a page for each subcommand
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
    },
    /// Print a script that completes commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub(crate) fn run(self) -> Result<()> {
        let Self { global, action } = self;
        let usual = match action {
            Action::Serve(_) => LevelFilter::INFO,
            _ => LevelFilter::WARN,
        };
        let has_peers = matches!(action, Action::Serve(_) | Action::Node(_) | Action::Demo(_));
        crate::log::start(global.log.unwrap_or(usual), has_peers)?;
        let console = &mut Console::new(global.json);
        let result = match action {
            Action::Demo(demo) => {
                ensure!(global.database.is_none(), "the demonstration takes no --database");
                demo.run(global.dir.as_deref(), console)
            }
            Action::Init => gateway::init(&global, console),
            Action::Serve(serve) => serve.run(&global),
            Action::Status => gateway::status(&global.open_store()?, console),
            Action::Device(
                action @ (device::Action::Show { .. }
                | device::Action::Revoke { .. }
                | device::Action::Life(_)),
            ) => action.run(&mut global.open_store()?, console),
            Action::Device(action) => action.run(&mut global.open()?, console),
            Action::Node(node) => node.run(console),
            Action::Readings(readings) => readings.run(&global.open_store()?, console),
            Action::Events(events) => events.run(&global.open_store()?, console),
            Action::Setting(action) => action.run(&mut global.open_store()?, console),
            Action::Mqtt(action) => action.run(&mut global.open_store()?, console),
            Action::Token(action) => action.run(&mut global.open_store()?, console),
            Action::Send(send) => send.run(&mut global.open_store()?, console),
            Action::Command(action) => action.run(&mut global.open_store()?, console),
            Action::Credential(action) => action.run(console),
            Action::Key(action) => action.run(&mut global.open()?, console),
            Action::Update(action) => action.run(&global, console),
            Action::Config(action) => action.run(&global, console),
            Action::Backup { folder } => gateway::backup(&global.open_store()?, &folder, console),
            Action::Check => rescue::check(&global, console),
            Action::Salvage { folder } => rescue::salvage(&global, &folder, console),
            Action::Compact => gateway::compact(&mut global.open_store()?, console),
            Action::Migrate => gateway::migrate(&global, console),
            #[cfg(target_os = "linux")]
            Action::Load(load) => load.run(&global, console),
            Action::Params => kem::params(console),
            Action::Vectors(vectors) => vectors.run(console),
            Action::Manual { out } => manual::write_pages(&out),
            Action::Completions { shell } => manual::completions(shell, console),
        };
        result.map_err(|error| explain_refusal(error, console)).and(console.flush())
    }
}

impl Global {
    fn dir(&self) -> PathBuf {
        let from_environment = || std::env::var_os("FYBER_DIR").filter(|dir| !dir.is_empty());
        self.dir.clone().unwrap_or_else(|| from_environment().unwrap_or("fyber-data".into()).into())
    }

    fn database(&self) -> Result<Option<Database>> {
        if let Some(url) = &self.database {
            return Ok(Some(url.parse()?));
        }
        let url = std::env::var_os("FYBER_DATABASE").filter(|url| !url.is_empty());
        url.map(|url| url.to_string_lossy().parse()).transpose().context("in FYBER_DATABASE")
    }

    fn open(&self) -> Result<Gateway> {
        Ok(for_this_user(Gateway::open_on(self.dir(), self.database()?.as_ref())?))
    }

    /// For what needs no configuration. A gateway runs on with a bad `fyber.toml`, and a slip
    /// there must not keep its operator from looking at it, or from revoking a device.
    fn open_store(&self) -> Result<Gateway> {
        let (gateway, fault) = Gateway::open_leniently(self.dir(), self.database()?.as_ref())?;
        fault.into_iter().for_each(console::warning);
        Ok(for_this_user(gateway))
    }

    fn config_file(&self) -> PathBuf {
        self.dir().join("fyber.toml")
    }
}

/// Has the event log name who runs this. Under `sudo` that is not the gateway's own user.
fn for_this_user(mut gateway: Gateway) -> Gateway {
    let id = nix::unistd::getuid();
    let own =
        || nix::unistd::User::from_uid(id).ok().flatten().map_or(id.to_string(), |it| it.name);
    gateway.act_as(&format!("user:{}", std::env::var("SUDO_USER").unwrap_or_else(|_| own())));
    gateway
}

/// Lists all the devices that stand in the way, since the message names only the first few, and
/// adds the way out to a refusal that `--force` overrides.
fn explain_refusal(error: anyhow::Error, console: &mut Console) -> anyhow::Error {
    let (devices, can_force) = match error.downcast_ref() {
        Some(Error::KeyInUse { devices, .. } | Error::CannotJoin { devices, .. }) => {
            (devices, true)
        }
        Some(Error::ClassInUse { devices, .. }) => (devices, false),
        _ => return error,
    };
    // A reader that goes away must not turn the refusal into a success.
    let _ = console.devices(devices).and_then(|()| console.flush());
    if can_force {
        anyhow::anyhow!("{error}; --force goes ahead and locks them out")
    } else {
        error
    }
}

/// Whether a class allows a suite with neither X25519 nor ML-KEM in it.
fn rests_on_fyber(class: &Class) -> bool {
    class.suites.iter().any(|suite| suite.uses_fyber() && !suite.is_hybrid())
}

/// Warns of each class among `chosen` that rests on Fyber alone.
fn warn_of_research<'a>(gateway: &Gateway, chosen: impl Iterator<Item = Option<&'a str>> + Clone) {
    let config = gateway.config();
    for (name, _) in config.classes.iter().filter(|(_, class)| rests_on_fyber(class)) {
        let mut chosen = chosen.clone().map(|class| class.unwrap_or(&config.default_class));
        if chosen.any(|class| class.trim().eq_ignore_ascii_case(name)) {
            console::warning(format_args!("the class {name} rests on Fyber alone, a research KEM"));
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
