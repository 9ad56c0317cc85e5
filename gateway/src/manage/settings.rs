//! Settings: values that devices are to have.

use std::time::Duration;

use super::Gateway;
use super::steps::tell_in_steps;
use crate::{Result, SettingPage, SettingQuery, SettingRule, Target, Value};

/// Each node that is awake reports as soon as it is told, so they are told no faster than this.
const REST_PER_NOTICE: Duration = Duration::from_micros(100);

impl Gateway {
    /// Sets `key` for `target`. Each node gets the value that wins for it when it is next heard from.
    pub fn set_setting(&mut self, target: &Target, key: &str, value: &Value) -> Result<()> {
        self.store.set(target, key, value, self.now())?;
        self.tell_of_settings(target)
    }

    /// Takes back the value that was set for this very `target`. Returns whether there was one.
    pub fn unset_setting(&mut self, target: &Target, key: &str) -> Result<bool> {
        let was_set = self.store.unset(target, key, self.now())?;
        self.tell_of_settings(target).map(|()| was_set)
    }

    /// Every value as it was set, by key, and then from the one that loses to the one that wins.
    pub fn setting_rules(&self) -> Result<Vec<SettingRule>> {
        self.store.setting_rules()
    }

    /// What each device is to have, and what has become of it.
    pub fn settings(&self, query: &SettingQuery) -> Result<SettingPage> {
        self.store.settings(query)
    }

    /// A node that is not told finds out in its next session, or when it next asks for commands.
    fn tell_of_settings(&mut self, target: &Target) -> Result<()> {
        let rows = self.store.takers_of_settings(target)?;
        tell_in_steps(&rows, REST_PER_NOTICE, |some| {
            self.store.announce(some).map(|()| some.len() as u32)
        })
    }
}
