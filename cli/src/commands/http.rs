//! `--http`, for `serve` and `demo`.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use fyber_gateway::outputs::http::{HttpConfig, HttpServer};
use fyber_gateway::{Gateway, Handle};

use super::gateway::parse_listen;

#[derive(clap::Args)]
pub(super) struct Http {
    /// Serve a status page, metrics and a JSON API at this address, such as 127.0.0.1:7580
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    let address = text.strip_prefix("http://").map_or(text, |rest| rest.trim_end_matches('/'));
    parse_listen(address).ok().context("expected an address and a port, such as 127.0.0.1:7580")
}

impl Http {
    pub(super) fn is_given(&self) -> bool {
        self.http.is_some()
    }

    /// Starts the output, if the flag or `config` names an address.
    pub(super) fn start(
        &self,
        gateway: &Gateway,
        mut config: HttpConfig,
        server: Handle,
    ) -> Result<Option<HttpServer>> {
        config.listen = self.http.or(config.listen);
        Ok(HttpServer::start(gateway, &config, server)?)
    }
}
