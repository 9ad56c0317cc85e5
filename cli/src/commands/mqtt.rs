//! `mqtt`.

use anyhow::Result;
use fyber::output::count;
use fyber_gateway::Gateway;
use serde_json::json;

use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Count the messages that the broker has refused, which are set aside
    Refused,
    /// Have the gateway try them all again now
    Replay,
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        let refused = gateway.refused_messages()?;
        match self {
            Self::Refused => console.list(&refused, ["KIND", "MESSAGES", "REASON"], |it| {
                [it.kind.clone(), it.messages.to_string(), it.reason.clone()]
            }),
            Self::Replay => {
                gateway.replay_refused_messages()?;
                let messages: u64 = refused.iter().map(|it| it.messages).sum();
                let sentence =
                    format!("The gateway will try {} again.", count(messages, "message"));
                console.result(&json!({ "messages": messages }), sentence)
            }
        }
    }
}
