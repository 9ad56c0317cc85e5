//! Numbers in cells, with a decimal point or a decimal comma.

/// The character before a number's fraction. The other one may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// A number that the link can carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Written without a fraction or an exponent.
    Integer(i64),
    /// Finite.
    Float(f64),
}

impl Number {
    /// Reads a number as JSON spells it. None if it is too large or too small to keep.
    pub fn from_literal(literal: &str) -> Option<Self> {
        if !literal.contains(['.', 'e', 'E']) {
            return literal.parse().ok().map(Self::Integer);
        }
        let number: f64 = literal.parse().ok()?;
        let mantissa = literal.split(['e', 'E']).next()?;
        let underflows = number == 0.0 && mantissa.contains(|c| matches!(c, '1'..='9'));
        (number.is_finite() && !underflows).then_some(Self::Float(number))
    }
}

/// What a cell would be under each decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// Not a number.
    Text,
    /// One number, and the mark that it gives away, if any.
    Clear(Number, Option<DecimalMark>),
    /// Such as 1,234: only its neighbours can tell.
    Ambiguous {
        /// The value if the mark is a point.
        point: Number,
        /// The value if the mark is a comma.
        comma: Number,
    },
}

impl Spelling {
    /// The decimal mark that it gives away.
    pub fn mark(self) -> Option<DecimalMark> {
        match self {
            Self::Clear(_, mark) => mark,
            _ => None,
        }
    }

    /// Reads `cell` both ways.
    pub fn of(cell: &str) -> Self {
        match (parse(cell, '.', ','), parse(cell, ',', '.')) {
            (None, None) => Self::Text,
            (Some(number), None) => Self::Clear(number, Some(DecimalMark::Point)),
            (None, Some(number)) => Self::Clear(number, Some(DecimalMark::Comma)),
            (Some(point), Some(comma)) if point == comma => Self::Clear(point, None),
            (Some(point), Some(comma)) => Self::Ambiguous { point, comma },
        }
    }
}

/// Refuses the likes of 3.52099E+14, which is all that Excel saves of an IMEI.
pub fn check_unrounded(cell: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        !(cell.to_ascii_uppercase().contains("E+")
            && cell.replace(',', ".").parse::<f64>().is_ok()),
        "{cell:?} looks like a serial number that a spreadsheet has rounded; format the column as \
         text and enter it again"
    );
    Ok(())
}

pub(super) fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse(cell: &str, mark: char, thousands: char) -> Option<Number> {
    let (sign, rest) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let (whole, point, fraction) = match mantissa.split_once(mark) {
        Some((whole, fraction)) => (whole, ".", fraction),
        None => (mantissa, "", ""),
    };
    let groups: Vec<_> = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    if let [first, later @ ..] = &groups[..]
        && !later.is_empty()
    {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !leads || !exponent.is_empty() || later.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let whole = groups.concat();
    if !is_digits(&whole) || !is_digits(fraction) {
        return None;
    }
    Number::from_literal(&[sign, &whole, point, fraction, exponent].concat())
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::Number::{Float, Integer};
    use super::*;

    #[test]
    fn clear_numbers_keep_their_value() {
        for (cell, number, mark) in [
            ("45.93", Float(45.93), Some(Point)),
            ("45,93", Float(45.93), Some(Comma)),
            ("0,004", Float(0.004), Some(Comma)),
            ("1.245,9", Float(1245.9), Some(Comma)),
            ("1\u{a0}245,9", Float(1245.9), Some(Comma)),
            ("1,234,567", Integer(1_234_567), Some(Point)),
            ("4.593E+01", Float(45.93), Some(Point)),
            ("\u{2212}7", Integer(-7), None),
            ("9007199254740993", Integer(9_007_199_254_740_993), None),
        ] {
            assert_eq!(Spelling::of(cell), Spelling::Clear(number, mark), "{cell}");
        }
    }

    #[test]
    fn the_rest_is_ambiguous_or_text() {
        let both = Spelling::Ambiguous { point: Integer(1234), comma: Float(1.234) };
        assert_eq!(Spelling::of("1,234"), both);
        for cell in ["", "-", ".", "e5", "1e", "NaN", "inf", "1e999", "1e-999", "1.2.3", "10.0.0.1"]
        {
            assert_eq!(Spelling::of(cell), Spelling::Text, "{cell}");
        }
        assert_eq!(Spelling::of("89014103211118510720"), Spelling::Text);
    }
}
