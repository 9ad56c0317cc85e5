//! Cells in PostgreSQL's types.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::{Cell, Fault, Row, SqlResult};

type Outcome<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// PostgreSQL's text cannot hold U+0000. This noncharacter begins what stands for either of them.
const ESCAPE: char = '\u{ffff}';

fn escape(text: &str) -> Cow<'_, str> {
    match text.contains(['\0', ESCAPE]) {
        true => text.replace(ESCAPE, "\u{ffff}1").replace('\0', "\u{ffff}0").into(),
        false => text.into(),
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    match text.contains(ESCAPE) {
        true => text.replace("\u{ffff}0", "\0").replace("\u{ffff}1", "\u{ffff}").into(),
        false => text.into(),
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        match (self, to) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Integer(number), &Type::BOOL) => (*number != 0).to_sql(to, out),
            (Self::Integer(number), _) => number.to_sql_checked(to, out),
            (Self::Real(number), _) => number.to_sql_checked(to, out),
            (Self::Text(text), _) => escape(text).to_sql_checked(to, out),
            (Self::Blob(bytes), _) => bytes.to_sql_checked(to, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(from: &Type, raw: &'a [u8]) -> Outcome<Self> {
        Ok(match *from {
            Type::BOOL => Self::Integer(bool::from_sql(from, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(from, raw)?),
            Type::FLOAT8 => Self::Real(f64::from_sql(from, raw)?),
            Type::TEXT => Self::Text(unescape(str::from_utf8(raw)?)),
            Type::BYTEA => Self::Blob(raw.into()),
            _ => return Err("unknown type".into()),
        })
    }

    fn from_sql_null(_: &Type) -> Outcome<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Row for tokio_postgres::Row {
    fn cell(&self, column: usize) -> Option<Cell<'_>> {
        self.try_get(column).ok()
    }

    fn name(&self, column: usize) -> &str {
        self.columns().get(column).map_or("", |column| column.name())
    }
}

/// A parameter as it travels, which borrows nothing.
pub(super) struct Encoded(Option<BytesMut>);

/// The client logs parameters, and this one may be a ticket's secret.
impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

pub(super) fn encode(value: &impl ToSql, to: &Type) -> SqlResult<Encoded> {
    let mut bytes = BytesMut::new();
    let is_null = value.to_sql_checked(to, &mut bytes).map_err(|e| Fault::Row.because(e))?;
    Ok(Encoded(matches!(is_null, IsNull::No).then_some(bytes)))
}

impl ToSql for Encoded {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        let Some(bytes) = &self.0 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_escaping() {
        let letters = ['\0', ESCAPE, '0', '1'];
        for choice in 0..1024 {
            let text: String = (0..5).map(|at| letters[choice >> (2 * at) & 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
