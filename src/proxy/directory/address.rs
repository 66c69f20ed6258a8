//! Where the client of one request reaches the gateway and its clusters.

use std::fmt;

use http::HeaderMap;
use http::uri::Authority;

use crate::config::{ClusterConfig, certificate_name};
use crate::proxy::failure::Failure;

const X_FORWARDED_HOST: &str = "x-forwarded-host";
/// Only an ingress that terminates TLS can add these. A client that sends one misleads nobody but itself.
const FORWARDING_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-proto", X_FORWARDED_HOST];

pub struct Address {
    /// A DNS name or an IP address.
    pub name: String,
    port: Option<u16>,
    /// Whether the client sees the certificate of an ingress.
    pub is_terminated: bool,
}

impl Address {
    /// `is_trusted` says that the peer is one of `--trusted-proxies`.
    pub fn of(host: Option<Authority>, headers: &HeaderMap, is_trusted: bool) -> Result<Self, Failure> {
        let host = match headers.get(X_FORWARDED_HOST).filter(|_| is_trusted) {
            Some(hosts) => hosts.as_bytes().split(|&byte| byte == b',').next().and_then(|first| first.try_into().ok()),
            None => host,
        };
        let (name, port) = host.as_ref().and_then(name_and_port).ok_or_else(|| {
            Failure::BadRequest("the Host header is not the gateway's DNS name or IP address, and its port".into())
        })?;
        Ok(Self { name, port, is_terminated: FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name)) })
    }

    /// Never a vcluster's own name, whose certificate its tenant can issue too.
    pub fn server_of(&self, cluster: &ClusterConfig) -> String {
        let name = cluster.server_names.first().unwrap_or(&self.name);
        format!("https://{}{}", Self { name: name.clone(), ..*self }, cluster.path_prefix)
    }
}

fn name_and_port(host: &Authority) -> Option<(String, Option<u16>)> {
    let name = certificate_name(host.host().trim_matches(['[', ']'])).ok().filter(|name| !name.starts_with('*'))?;
    (host.port().is_some() || host.as_str() == host.host()).then_some((name, host.port_u16()))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(formatter, "[{}]", self.name)?,
            false => formatter.write_str(&self.name)?,
        }
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}
