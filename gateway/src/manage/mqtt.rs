//! What the MQTT broker has refused.

use super::Gateway;
use crate::{RefusedMessages, Result};

impl Gateway {
    /// The messages that are set aside, by kind and reason.
    pub fn refused_messages(&self) -> Result<Vec<RefusedMessages>> {
        self.store.refused_messages()
    }

    /// Has the gateway that publishes try them all again, now or when it next connects.
    pub fn replay_refused_messages(&mut self) -> Result<()> {
        self.store.ask_for_replay(self.now())
    }
}
