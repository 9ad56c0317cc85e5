//! One test for each row of the table of promises in `docs/security.md`, under its name.

mod attacks;
mod devices;
mod links;
