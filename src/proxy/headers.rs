//! What happens to headers on their way through.

use std::net::{IpAddr, SocketAddr};

use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use super::failure::Failure;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub fn check_size(head: &Parts, limit: usize) -> Result<(), Failure> {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let headers: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if target + headers > limit { Err(Failure::HeadersTooLarge) } else { Ok(()) }
}

pub fn is_trusted(address: IpAddr, trusted: &[IpNet]) -> bool {
    trusted.iter().any(|network| network.contains(&address))
}

/// The nearest address in the chain of forwarders that is not a trusted proxy's.
pub fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    if !is_trusted(peer, trusted) {
        return peer;
    }
    let hops =
        headers.get_all(X_FORWARDED_FOR).iter().rev().flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
    let mut client = peer;
    for hop in hops.map_while(|hop| std::str::from_utf8(hop.trim_ascii()).ok()) {
        match hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())) {
            Ok(address) if is_trusted(client, trusted) => client = IpAddr::to_canonical(&address),
            _ => break,
        }
    }
    client
}

pub fn append_forwarded_for(headers: &mut HeaderMap, peer_address: Option<&HeaderValue>) {
    let Some(peer) = peer_address else { return };
    let mut hops: Vec<_> = headers.get_all(X_FORWARDED_FOR).iter().map(HeaderValue::as_bytes).collect();
    let chain = (!hops.is_empty()).then(|| {
        hops.push(peer.as_bytes());
        HeaderValue::from_bytes(&hops.join(&b", "[..])).ok()
    });
    headers.insert(X_FORWARDED_FOR, chain.flatten().unwrap_or_else(|| peer.clone()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_addresses_count_only_as_far_as_trusted_proxies_vouch_for_them() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
            ("10.0.0.1", "198.51.100.1, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
            ("10.0.0.1", "[2001:db8::1]:443", "2001:db8::1"),
            ("10.0.0.1", "192.0.2.1, junk", "10.0.0.1"),
        ] {
            let headers = [(X_FORWARDED_FOR, forwarded.parse().unwrap())].into_iter().collect();
            assert_eq!(client_address(peer.parse().unwrap(), &headers, &trusted).to_string(), client, "{forwarded}");
        }
    }
}
