//! HTTP/2 frame by frame, for what libraries hide or refuse to send.

use std::io;

use lab::{Client, Http, soon};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;

pub const ACK: u8 = 1;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;

pub const NO_ERROR: [u8; 4] = [0, 0, 0, 0];
pub const INTERNAL_ERROR: [u8; 4] = [0, 0, 0, 2];
pub const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub struct Frames<T>(pub T);

/// A client's connection that has sent its preface.
pub async fn connect(client: &Client) -> Frames<impl AsyncRead + AsyncWrite + Unpin + use<>> {
    let mut frames = Frames(client.with_http(Http::V2).try_tls().await.unwrap());
    frames.send(&[PREFACE, &frame(SETTINGS, 0, 0, &[])[..]].concat()).await.unwrap();
    frames
}

impl<T: AsyncRead + AsyncWrite + Unpin> Frames<T> {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await?;
        self.0.flush().await
    }

    /// Acknowledges settings and pings on the way.
    pub async fn next(&mut self) -> io::Result<Frame> {
        let [a, b, c, kind, flags] = {
            let mut start = [0; 5];
            self.0.read_exact(&mut start).await?;
            start
        };
        let stream = self.0.read_u32().await?;
        let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
        self.0.read_exact(&mut payload).await?;
        match (kind, flags) {
            (SETTINGS, 0) => self.send(&frame(SETTINGS, ACK, 0, &[])).await?,
            (PING, 0) => self.send(&frame(PING, ACK, 0, &payload)).await?,
            _ => {}
        }
        Ok(Frame { kind, flags, stream, payload })
    }

    pub async fn next_of(&mut self, kind: u8) -> Frame {
        loop {
            let frame = soon(&format!("frame of type {kind}"), self.next()).await.unwrap();
            if frame.kind == kind {
                return frame;
            }
        }
    }
}
