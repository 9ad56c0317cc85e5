//! The part of a `WHERE` clause that depends on what was asked for.

use std::fmt;

use super::{Cell, Params};

/// Conditions, each after an `AND`, with the parameters of the whole statement.
#[derive(Clone, Default)]
pub(in crate::store) struct Conditions {
    sql: String,
    cells: Vec<Cell<'static>>,
}

impl Conditions {
    /// For a statement that has these parameters of its own, as `?1` and so on.
    pub(in crate::store) fn after(params: impl Params) -> Self {
        Self::default().with(params)
    }

    /// Adds `condition`, which has a bare `?` for each of `params`.
    pub(in crate::store) fn and(mut self, condition: &str, params: impl Params) -> Self {
        let mut parts = condition.split('?');
        self.sql += &format!(" AND {}", parts.next().unwrap_or_default());
        for (part, number) in parts.zip(self.cells.len() + 1..) {
            self.sql += &format!("?{number}{part}");
        }
        self.with(params)
    }

    /// Adds `condition` if there is a value for its one parameter.
    pub(in crate::store) fn and_if(
        self,
        condition: &str,
        value: Option<impl super::ToCell>,
    ) -> Self {
        value.into_iter().fold(self, |all, value| all.and(condition, [value]))
    }

    /// Gives the statement's own parameters other values.
    pub(in crate::store) fn rebind(&mut self, params: impl Params) {
        let new = params.cells();
        self.cells.iter_mut().zip(new.as_ref()).for_each(|(to, it)| *to = it.clone().into_owned());
    }

    fn with(mut self, params: impl Params) -> Self {
        self.cells.extend(params.cells().as_ref().iter().cloned().map(Cell::into_owned));
        self
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql)
    }
}

impl Params for &Conditions {
    fn cells(&self) -> impl AsRef<[Cell<'_>]> {
        &self.cells
    }
}
