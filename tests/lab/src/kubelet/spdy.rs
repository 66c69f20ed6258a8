//! The server's side of SPDY/3.1, as far as Kubernetes uses it.
//!
//! Header blocks are never read, which spares SPDY's compression dictionary: clients open their streams in a fixed
//! order. Kubernetes uses no flow control.

use std::io;
use std::sync::Arc;

use flate2::{Compress, Compression, FlushCompress};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::Mutex;

/// The first word of a control frame: the control bit, version 3, and the type.
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const PING: u32 = 0x8003_0006;
const CONTROL: u32 = 0x8000_0000;
const FIN: u8 = 1;

pub(super) enum Event {
    Opened { stream: u32 },
    Data { stream: u32, bytes: Vec<u8>, last: bool },
}

pub(super) struct Spdy {
    pub writer: Writer,
    reader: BufReader<ReadHalf<TokioIo<Upgraded>>>,
    /// All header blocks of a connection form one zlib stream.
    headers: Compress,
}

impl Spdy {
    pub fn new(io: TokioIo<Upgraded>) -> Self {
        let (reader, writer) = tokio::io::split(io);
        Self {
            writer: Writer(Arc::new(Mutex::new(writer))),
            reader: BufReader::new(reader),
            headers: Compress::new(Compression::none(), true),
        }
    }

    /// Accepts every stream and answers pings. The end of the connection is an error.
    pub async fn next(&mut self) -> io::Result<Event> {
        loop {
            let kind = self.reader.read_u32().await?;
            let [flags, high, middle, low] = self.reader.read_u32().await?.to_be_bytes();
            let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
            self.reader.read_exact(&mut payload).await?;
            match kind {
                ..CONTROL => return Ok(Event::Data { stream: kind, bytes: payload, last: flags & FIN != 0 }),
                SYN_STREAM => {
                    let stream = u32::from_be_bytes(*payload.first_chunk().ok_or(io::ErrorKind::InvalidData)?);
                    self.accept(stream).await?;
                    return Ok(Event::Opened { stream });
                }
                PING => self.writer.frame(PING, 0, &payload).await?,
                _ => {}
            }
        }
    }

    async fn accept(&mut self, stream: u32) -> io::Result<()> {
        let mut reply = Vec::with_capacity(64);
        reply.extend(stream.to_be_bytes());
        let header_count = 0u32.to_be_bytes();
        self.headers.compress_vec(&header_count, &mut reply, FlushCompress::Sync)?;
        self.writer.frame(SYN_REPLY, 0, &reply).await
    }
}

#[derive(Clone)]
pub(super) struct Writer(Arc<Mutex<WriteHalf<TokioIo<Upgraded>>>>);

impl Writer {
    pub async fn data(&self, stream: u32, bytes: &[u8], last: bool) -> io::Result<()> {
        self.frame(stream, if last { FIN } else { 0 }, bytes).await
    }

    async fn frame(&self, kind: u32, flags: u8, payload: &[u8]) -> io::Result<()> {
        let flags_and_length = u32::from(flags) << 24 | payload.len() as u32;
        let mut io = self.0.lock().await;
        io.write_all(&[&kind.to_be_bytes(), &flags_and_length.to_be_bytes(), payload].concat()).await?;
        io.flush().await
    }
}
