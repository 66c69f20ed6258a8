//! Hand-written HTTP/1.1, for upgrades and for requests that hyper would refuse to send.

use http::{HeaderMap, HeaderName};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use super::{Client, Http};
use crate::soon;

impl Client {
    /// A TLS connection on which nothing has been sent.
    pub async fn raw(&self) -> RawConnection {
        let tls = soon("handshake", self.with_http(Http::V1).try_tls()).await.expect("connect");
        RawConnection { stream: BufReader::new(tls) }
    }

    /// Asks to switch to `protocol`, and reads the reply's head. `headers` are lines such as `Origin: x`.
    pub async fn upgrade(&self, method: &str, path: &str, protocol: &str, headers: &[&str]) -> (Head, RawConnection) {
        let mut connection = self.raw().await;
        connection.send(self.upgrade_request(method, path, protocol, headers)).await;
        (connection.head().await, connection)
    }

    /// Opens a WebSocket. [`RawConnection::websocket_frame`] reads from it.
    pub async fn websocket(&self, path: &str, headers: &[&str]) -> (Head, RawConnection) {
        let handshake =
            ["Origin: https://localhost", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: c2l4dGVlbiBieXRlIGtleQ=="];
        self.upgrade("GET", path, "websocket", &[&handshake, headers].concat()).await
    }

    /// The text that [`Self::upgrade`] sends.
    pub fn upgrade_request(&self, method: &str, path: &str, protocol: &str, headers: &[&str]) -> String {
        let mut lines = vec![
            format!("{method} {path} HTTP/1.1"),
            format!("Host: {}", self.authority()),
            format!("User-Agent: {}", self.user_agent),
            "Connection: Upgrade".to_owned(),
            format!("Upgrade: {protocol}"),
        ];
        lines.extend(self.token.iter().map(|token| format!("Authorization: Bearer {token}")));
        lines.extend(headers.iter().map(|line| line.to_string()));
        lines.join("\r\n") + "\r\n\r\n"
    }
}

/// A reply's status and headers.
#[derive(Debug)]
pub struct Head {
    pub status: u16,
    pub headers: HeaderMap,
}

pub struct RawConnection {
    pub stream: BufReader<TlsStream<TcpStream>>,
}

impl RawConnection {
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        soon("room to write", self.stream.write_all(bytes.as_ref())).await.expect("write");
        self.stream.flush().await.expect("flush");
    }

    /// Closes the sending half alone.
    pub async fn half_close(&mut self) {
        self.stream.shutdown().await.expect("shut down");
    }

    pub async fn head(&mut self) -> Head {
        let first = self.line().await;
        let status = first.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.unwrap_or_else(|| panic!("not a status line: {first:?}"));
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = self.line().await.split_once(':') {
            headers.append(HeaderName::try_from(name).expect("a name"), value.trim().parse().expect("a value"));
        }
        Head { status, headers }
    }

    /// The next line without its ending. It is empty once the peer has closed.
    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        soon("next line", self.stream.read_line(&mut line)).await.expect("read a line");
        line.trim_end_matches(['\r', '\n']).to_owned()
    }

    pub async fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        soon("next bytes", self.stream.read_exact(&mut bytes)).await.expect("read");
        bytes
    }

    /// Everything until the peer closes, cleanly or not.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        let _ = soon("end of the connection", self.stream.read_to_end(&mut rest)).await;
        rest
    }

    /// The first byte (FIN and opcode) and the payload of a server's next frame.
    pub async fn websocket_frame(&mut self) -> (u8, Vec<u8>) {
        let head = self.bytes(2).await;
        let length = match head[1] {
            126 => self.bytes(2).await,
            127 => self.bytes(8).await,
            short @ ..126 => vec![short],
            _ => panic!("a server's frame must not be masked"),
        };
        let length = length.into_iter().fold(0, |sum, byte| sum << 8 | usize::from(byte));
        (head[0], self.bytes(length).await)
    }
}
