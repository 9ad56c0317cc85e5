//! Real nodes and the real gateway core and store, on a virtual clock and a bad network.
//!
//! A run follows from its seed alone. `docs/simulator.md` says how to replay one.

mod backlog;
mod chaos;
mod checks;
mod commands;
mod costs;
mod field_faults;
mod guards;
mod harness;
mod keys;
mod life;
mod overload;
mod promises;
mod readings;
mod resets;
mod rollouts;
mod settings;
mod sleep;
mod times;
mod updates;
