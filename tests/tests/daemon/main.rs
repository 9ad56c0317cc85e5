//! The real daemon, its store on disk and real nodes, over loopback sockets.

mod delivery;
mod device;
mod operations;
mod process;
mod refusals;
mod site;
