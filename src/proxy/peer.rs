//! What a connection knows of its client.

use std::net::IpAddr;

use http::HeaderValue;

use crate::authn::PeerCertificates;

/// The other end of a client connection.
pub struct Peer {
    pub(super) address: IpAddr,
    pub(super) address_header: Option<HeaderValue>,
    pub(super) server_name: Option<String>,
    pub(super) certificates: Option<PeerCertificates>,
}

impl Peer {
    pub fn new(address: IpAddr, tls: &rustls::ServerConnection) -> Self {
        Self {
            address,
            address_header: address.to_string().try_into().ok(),
            server_name: tls.server_name().map(String::from),
            certificates: tls.peer_certificates().map(|chain| PeerCertificates::new(chain.into())),
        }
    }
}
