//! The `fyber` program as its users run it: real processes, files and loopback sockets.

mod demo;
mod enrolment;
mod http;
mod mqtt;
mod node;
mod operations;
mod postgres;
mod readings;
mod site;
mod tools;
