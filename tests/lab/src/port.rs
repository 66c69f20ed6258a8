//! Loopback ports for programs that must be told their port in advance.
//!
//! Binding port 0 and letting go of it races with every outgoing connection. These ports lie below the kernel's
//! ephemeral range instead, and labs in all processes agree on a lock for each: a bound UDP port of another number.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, io, mem, process};

use tokio::net::TcpSocket;

const FIRST: u16 = 21_000;
const COUNT: u16 = 9_000;

/// A port that stays reserved until this process ends.
pub fn free_port() -> u16 {
    let port = Port::reserve();
    let number = port.number;
    mem::forget(port);
    number
}

/// A port that no other lab is given while this value lives, even when nothing listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let start = process::id().wrapping_mul(257);
        (0..COUNT)
            .map(|_| start.wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed)) % u32::from(COUNT))
            .find_map(|offset| Self::claim(FIRST + offset as u16).ok())
            .expect("a free loopback port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    fn claim(number: u16) -> io::Result<Self> {
        let lock = UdpSocket::bind(loopback(number - COUNT))?;
        // The probe never listens, so a copy that a concurrent fork holds for a moment blocks nobody.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(loopback(number))?;
        Ok(Self { number, _lock: lock })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_handed_out_again() {
        let port = Port::reserve();
        assert_eq!(Port::claim(port.number()).unwrap_err().kind(), io::ErrorKind::AddrInUse);
    }
}
