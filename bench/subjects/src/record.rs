//! One line of the benchmark's output.

use core::fmt;

use crate::{KeyForm, Label, Operation, Platform};

/// What one subject cost, in nanoseconds or instructions, in the order of [`Operation::ALL`].
#[derive(Clone, Copy)]
struct Figures {
    cost: [u32; 3],
    stack: Option<[u32; 3]>,
}

/// The figures of one implementation and set, in each of its key forms. Displays as JSON.
pub struct Record {
    platform: Platform,
    label: Label,
    forms: [Option<Figures>; 3],
}

impl Record {
    /// Adds a subject's figures to `current`. Returns the record before, if this starts a new one.
    pub fn add(
        current: &mut Option<Self>,
        platform: Platform,
        label: Label,
        cost: [u32; 3],
        stack: Option<[u32; 3]>,
    ) -> Option<Self> {
        let finished = current.take_if(|_| label.form == KeyForm::Packed);
        let record = current.get_or_insert(Self { platform, label, forms: [None; 3] });
        record.forms[label.form as usize] = Some(Figures { cost, stack });
        finished
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Label { implementation, set, .. } = self.label;
        let platform = self.platform.name();
        write!(
            f,
            r#"{{"platform":"{platform}","implementation":"{implementation}","set":"{set}""#
        )?;
        for (figures, form) in self.forms.iter().zip(["", "_cached", "_seed"]) {
            let Some(Figures { cost, stack }) = figures else { continue };
            for (i, operation) in Operation::ALL.map(Operation::name).iter().enumerate() {
                write!(f, r#","{operation}{form}":"#)?;
                if self.platform.is_emulated() {
                    write!(f, "{}", cost[i])?;
                } else {
                    write!(f, "{}.{:03}", cost[i] / 1000, cost[i] % 1000)?;
                }
                if let Some(stack) = stack {
                    write!(f, r#","{operation}{form}_stack":{}"#, stack[i])?;
                }
            }
        }
        let unit = if self.platform.is_emulated() { "instructions" } else { "us" };
        write!(f, r#","unit":"{unit}"}}"#)
    }
}
