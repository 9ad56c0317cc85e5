//! Values on their way into a statement, and out of a row.

use std::borrow::Cow;

use compact_str::CompactString;
use fyber_proto::Suite;

use super::{Fault, SqlResult};
use crate::core::job::DeviceRow;
use crate::{Tag, Timestamp};

/// One value. A boolean is 0 or 1.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::store) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Cell<'_> {
    pub(in crate::store) fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(number),
            Self::Real(number) => Cell::Real(number),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Blob(bytes) => Cell::Blob(bytes.into_owned().into()),
        }
    }
}

pub(in crate::store) trait ToCell {
    fn cell(&self) -> Cell<'_>;
}

pub(in crate::store) trait FromCell: Sized {
    fn from_cell(cell: Cell<'_>) -> Option<Self>;
}

pub(in crate::store) trait Params {
    fn cells(&self) -> impl AsRef<[Cell<'_>]>;
}

pub(in crate::store) trait FromRow: Sized {
    fn from_row(row: &dyn Row) -> SqlResult<Self>;
}

pub(in crate::store) trait Row {
    /// `None` if it is of no type that the store uses.
    fn cell(&self, column: usize) -> Option<Cell<'_>>;
    fn name(&self, column: usize) -> &str;
}

impl dyn Row + '_ {
    pub(in crate::store) fn get<T: FromCell>(&self, column: usize) -> SqlResult<T> {
        self.cell(column).and_then(T::from_cell).ok_or_else(|| {
            Fault::Row.because(format!("the column `{}` holds a bad value", self.name(column)))
        })
    }

    /// The first few columns, as a tuple.
    pub(in crate::store) fn unpack<T: FromRow>(&self) -> SqlResult<T> {
        T::from_row(self)
    }
}

macro_rules! conversions {
    ($($type:ty: |$value:ident| $cell:expr, $pattern:pat => $back:expr;)*) => {$(
        impl ToCell for $type {
            fn cell(&self) -> Cell<'_> {
                let $value = self;
                $cell
            }
        }

        impl FromCell for $type {
            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                if let $pattern = cell { $back } else { None }
            }
        }
    )*};
}

/// No count that matters is as large as the limit.
fn saturated(number: impl TryInto<i64>) -> Cell<'static> {
    Cell::Integer(number.try_into().unwrap_or(i64::MAX))
}

conversions! {
    i64: |n| Cell::Integer(*n), Cell::Integer(n) => Some(n);
    u8: |n| saturated(*n), Cell::Integer(n) => n.try_into().ok();
    u16: |n| saturated(*n), Cell::Integer(n) => n.try_into().ok();
    u32: |n| saturated(*n), Cell::Integer(n) => n.try_into().ok();
    u64: |n| saturated(*n), Cell::Integer(n) => n.try_into().ok();
    usize: |n| saturated(*n), Cell::Integer(n) => n.try_into().ok();
    bool: |truth| saturated(*truth), Cell::Integer(n) => Some(n != 0);
    f64: |n| Cell::Real(*n), Cell::Real(n) => Some(n);
    String: |text| Cell::Text(text.into()), Cell::Text(text) => Some(text.into_owned());
    Vec<u8>: |bytes| Cell::Blob(bytes.into()), Cell::Blob(bytes) => Some(bytes.into_owned());
    Tag: |tag| Cell::Text(tag.to_string().into()), Cell::Text(text) => text.parse().ok();
    DeviceRow: |row| Cell::Integer(row.0), Cell::Integer(n) => Some(Self(n));
    Suite: |suite| saturated(suite.id()), Cell::Integer(n) => Self::from_id(n.try_into().ok()?);
    Timestamp: |time| Cell::Integer(time.unix_millis()),
        Cell::Integer(n) => Some(Self::from_unix_millis(n));
}

impl ToCell for str {
    fn cell(&self) -> Cell<'_> {
        Cell::Text(self.into())
    }
}

impl FromCell for CompactString {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Text(text) = cell { Some(text.into()) } else { None }
    }
}

impl ToCell for [u8] {
    fn cell(&self) -> Cell<'_> {
        Cell::Blob(self.into())
    }
}

impl<const N: usize> ToCell for [u8; N] {
    fn cell(&self) -> Cell<'_> {
        self.as_slice().cell()
    }
}

impl<const N: usize> FromCell for [u8; N] {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Blob(bytes) = cell { (*bytes).try_into().ok() } else { None }
    }
}

impl ToCell for Cell<'_> {
    fn cell(&self) -> Cell<'_> {
        self.clone()
    }
}

impl FromCell for Cell<'static> {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        Some(cell.into_owned())
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    fn cell(&self) -> Cell<'_> {
        T::cell(self)
    }
}

impl<T: ToCell> ToCell for Option<T> {
    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if cell == Cell::Null { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

impl<T: ToCell, const N: usize> Params for [T; N] {
    fn cells(&self) -> impl AsRef<[Cell<'_>]> {
        self.each_ref().map(T::cell)
    }
}

impl Params for () {
    fn cells(&self) -> impl AsRef<[Cell<'_>]> {
        []
    }
}

macro_rules! tuples {
    ($(($($index:tt $type:ident),*))*) => {$(
        impl<$($type: ToCell),*> Params for ($($type,)*) {
            fn cells(&self) -> impl AsRef<[Cell<'_>]> {
                [$(self.$index.cell()),*]
            }
        }

        impl<$($type: FromCell),*> FromRow for ($($type,)*) {
            fn from_row(row: &dyn Row) -> SqlResult<Self> {
                Ok(($(row.get($index)?,)*))
            }
        }
    )*};
}

tuples! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I, 9 J, 10 K)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I, 9 J, 10 K, 11 L)
}
