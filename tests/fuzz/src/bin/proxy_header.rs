//! Any bytes as the start of a connection, and any address in each form of PROXY header.
#![no_main]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use vestibule::internals::proxy_protocol::{Header, Malformed, decode, has_signature};

const V1: &[u8] = b"PROXY ";
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for start in [b"", V1, b"PROXY TCP4 ", b"PROXY TCP6 ", b"PROXY UNKNOWN", V2] {
        let bytes = [start, data].concat();
        let verdict = read_in_any_pieces(&bytes);
        if let Some(Ok(Some(header))) = verdict {
            assert_eq!(Some(header), by_position(&bytes));
        }
    }

    let Some((&octets, rest)) = data.split_first_chunk::<16>() else { return };
    let (v4, v6) = (Ipv4Addr::new(octets[0], octets[1], octets[2], octets[3]), Ipv6Addr::from(octets));
    let extensions = &rest[..rest.len().min(1024)];
    let v2 = |family: u8, source: &[u8]| {
        let body = [source, &vec![0; source.len() + 4], extensions].concat();
        [V2, &[0x21, family], &(body.len() as u16).to_be_bytes(), &body].concat()
    };
    for (header, source) in [
        (format!("PROXY TCP4 {v4} 10.0.0.1 1 443\r\n").into_bytes(), IpAddr::V4(v4)),
        (format!("PROXY TCP6 {v6} {v6} 65535 65535\r\n").into_bytes(), v6.to_canonical()),
        (v2(0x11, &v4.octets()), IpAddr::V4(v4)),
        (v2(0x21, &octets), v6.to_canonical()),
    ] {
        let expected = Header { source: Some(source), len: header.len() };
        assert_eq!(read_in_any_pieces(&[&header, rest].concat()), Some(Ok(Some(expected))));
    }
});

/// None while more is needed, and `Ok(None)` for bytes that are no header.
type Verdict = Option<Result<Option<Header>, Malformed>>;

fn read(bytes: &[u8]) -> Verdict {
    match has_signature(bytes)? {
        true => decode(bytes).transpose().map(|decoded| decoded.map(Some)),
        false => Some(Ok(None)),
    }
}

/// Checks that no later byte changes a verdict, and that a header is taken with its last byte.
fn read_in_any_pieces(bytes: &[u8]) -> Verdict {
    let whole = read(bytes);
    let first = (0..=bytes.len()).find(|&len| read(&bytes[..len]).is_some())?;
    for len in first..=bytes.len() {
        assert_eq!(read(&bytes[..len]), whole, "the verdict depends on the pieces");
    }
    if let Some(Ok(Some(header))) = &whole {
        assert_eq!(header.len, first);
    }
    whole
}

/// The source and the end, from where the specification puts them in a header that is valid.
fn by_position(bytes: &[u8]) -> Option<Header> {
    let (source, len) = match bytes.strip_prefix(V2) {
        Some([command, family, high, low, body @ ..]) => {
            let source = match (command & 0xf, family >> 4) {
                (1, 1) => Some(IpAddr::from(*body.first_chunk::<4>()?)),
                (1, 2) => Some(IpAddr::from(*body.first_chunk::<16>()?)),
                _ => None,
            };
            (source, 16 + usize::from(u16::from_be_bytes([*high, *low])))
        }
        _ => {
            let end = bytes.windows(2).take(106).position(|pair| pair == b"\r\n")?;
            let line = String::from_utf8_lossy(&bytes[..end]);
            let source = match line.split(' ').collect::<Vec<_>>()[..] {
                ["PROXY", "TCP4" | "TCP6", source, _, _, _] => Some(source.parse().ok()?),
                _ if line.starts_with("PROXY UNKNOWN") => None,
                _ => return None,
            };
            (source, end + 2)
        }
    };
    Some(Header { source: source.map(|source: IpAddr| source.to_canonical()), len })
}
