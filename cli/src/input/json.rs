//! The numbers that programs write into JSON, and that a reading cannot hold.

use anyhow::{Error, Result, anyhow};

use super::number::Number;

pub(super) fn number(literal: &str) -> Result<Number> {
    Number::from_literal(literal).ok_or_else(|| match literal.contains(['.', 'e', 'E']) {
        true => anyhow!("{literal:.64} is beyond the range of a 64-bit float"),
        false => anyhow!(
            "{literal:.64} is beyond ±9223372036854775807, the range of a signed 64-bit integer; \
             put it in quotation marks to keep it exactly, or add .0 to round it"
        ),
    })
}

/// The true cause, if the parser has stopped at what Python and `printf` write for NaN or infinity.
pub(super) fn not_a_number(text: &str, error: &serde_json::Error) -> Option<Error> {
    let line = text.lines().nth(error.line().checked_sub(1)?)?;
    let is_in_word = |c: char| c.is_ascii_alphabetic() || c == '-';
    let start = line.get(..error.column())?.trim_end_matches(is_in_word).len();
    let word = line[start..].split(|c| !is_in_word(c)).next()?;
    let cause = "is no number in JSON; leave the reading out, or put the word in quotation marks";
    word.parse::<f64>().is_ok().then(|| anyhow!("{word} {cause}"))
}
