//! What a connection knows of its client.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderValue;

use crate::authn::PeerCertificates;
use crate::limits::Consumer;

/// The other end of a client connection. A PROXY header puts the client in its load balancer's place.
pub struct Peer {
    pub(super) address: IpAddr,
    pub(super) address_header: Option<HeaderValue>,
    pub(super) server_name: Option<String>,
    pub(super) certificates: Option<PeerCertificates>,
    /// The connection, which counts for its address until a user has been authenticated on it.
    pub consumer: Arc<Consumer>,
}

impl Peer {
    pub fn new(address: IpAddr, tls: &rustls::ServerConnection, consumer: Arc<Consumer>) -> Self {
        Self {
            address,
            consumer,
            address_header: address.to_string().try_into().ok(),
            server_name: tls.server_name().map(String::from),
            certificates: tls.peer_certificates().map(|chain| PeerCertificates::new(chain.into())),
        }
    }
}
