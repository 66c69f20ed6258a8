//! The header of HAProxy's PROXY protocol, in which a load balancer names its client before it relays the client's bytes.

use std::net::IpAddr;

use proxy_header::{Error, ParseConfig, ProxyHeader};

const V1_SIGNATURE: &[u8] = b"PROXY ";
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V1_LONGEST: usize = 107;

#[derive(Debug, PartialEq)]
pub struct Header {
    /// None where the load balancer speaks for itself, as in a health check, or its client has no IP address.
    pub source: Option<IpAddr>,
    pub len: usize,
}

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// Whether `bytes` begin as a header does, which no TLS record can. None until there are enough to tell.
pub fn has_signature(bytes: &[u8]) -> Option<bool> {
    let signatures = [V1_SIGNATURE, V2_SIGNATURE];
    if signatures.iter().any(|signature| bytes.starts_with(signature)) {
        return Some(true);
    }
    let may_become_one = signatures.iter().any(|signature| signature.starts_with(bytes));
    (!may_become_one).then_some(false)
}

/// The header of bytes that [have a signature](has_signature). None until it is whole.
pub fn decode(mut bytes: &[u8]) -> Result<Option<Header>, Malformed> {
    // The crate limits only a line that is incomplete, so the verdict on a long one would depend on how it arrives.
    if bytes.starts_with(V1_SIGNATURE) {
        bytes = bytes.get(..V1_LONGEST).unwrap_or(bytes);
    }
    match ProxyHeader::parse(bytes, ParseConfig { include_tlvs: false, ..ParseConfig::default() }) {
        Ok((header, len)) => {
            let source = header.proxied_address().map(|addresses| addresses.source.ip().to_canonical());
            Ok(Some(Header { source, len }))
        }
        Err(Error::BufferTooShort) => Ok(None),
        Err(_) => Err(Malformed),
    }
}
