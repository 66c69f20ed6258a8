//! Ways for a tenant to take what it can. Each goes on until it is dropped, and ignores `Retry-After`.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, pending};
use h2::client::SendRequest;
use http::Request;
use lab::{Client, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::workload::{SMALL, WATCH};

/// After a connection has ended, or a request that is meant to stay open has.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Flood {
    Requests,
    NoCredential,
    JunkTokens,
    Watches,
    UnreadLists,
    HeaderBlocks,
}

impl Flood {
    pub const ALL: [Self; 6] =
        [Self::Requests, Self::NoCredential, Self::JunkTokens, Self::Watches, Self::UnreadLists, Self::HeaderBlocks];

    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "2,000 GETs in flight",
            Self::NoCredential => "2,000 GETs without a credential in flight",
            Self::JunkTokens => "2,000 GETs with junk tokens in flight",
            Self::Watches => "more watches than --max-streams",
            Self::UnreadLists => "1,000 unread lists of 1 MB",
            Self::HeaderBlocks => "500 unfinished header blocks",
        }
    }

    /// `client` has the tenant's token, and `list` is the path of a large list.
    pub async fn run(self, client: Client, prefix: &str, list: &str) {
        let (connections, streams, path) = match self {
            Self::HeaderBlocks => (500, 0, ""),
            Self::Watches => (10, 250, WATCH),
            Self::UnreadLists => (4, 250, list),
            _ => (8, 250, SMALL),
        };
        let connect_again = |_| {
            let (client, url) = (client.clone(), format!("{}{prefix}{path}", client.url()));
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    let _ = self.on_a_connection(&client, &url, streams).await;
                    sleep(PAUSE).await;
                }
            }))
        };
        let _tasks: Vec<_> = (0..connections).map(connect_again).collect();
        pending().await
    }

    async fn on_a_connection(self, client: &Client, url: &str, streams: usize) -> Result<(), Error> {
        let mut tls = client.try_tls().await?;
        if let Self::HeaderBlocks = self {
            let block = [&[0x82, 0x40, 1, b'a', 1, b'b'][..], &[0xbe; 14_000]].concat();
            let (settings, length) = ([0, 0, 0, 4, 0, 0, 0, 0, 0], &(block.len() as u32).to_be_bytes()[1..]);
            tls.write_all(
                &[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &settings[..], length, &[1, 1, 0, 0, 0, 1], &block].concat(),
            )
            .await?;
            tls.flush().await?;
            return Ok(tls.read_to_end(&mut Vec::new()).await.map(drop)?);
        }
        let window = if let Self::UnreadLists = self { 0 } else { 1 << 16 };
        let (sender, driver) = h2::client::Builder::new()
            .initial_window_size(window)
            .initial_connection_window_size(1 << 24)
            .handshake(tls)
            .await?;
        let repeat = |stream| {
            let sender = sender.clone();
            async move {
                for number in 0.. {
                    let token = match self {
                        Self::NoCredential => None,
                        Self::JunkTokens => Some(format!("junk-{stream}-{number}")),
                        _ => client.token.clone(),
                    };
                    if get(sender.clone(), url, token).await.is_err()
                        || matches!(self, Self::Watches | Self::UnreadLists)
                    {
                        sleep(PAUSE).await;
                    }
                }
            }
        };
        tokio::select! {
            ended = driver => Ok(ended?),
            _ = join_all((0..streams).map(repeat)) => Ok(()),
        }
    }
}

async fn get(sender: SendRequest<Bytes>, url: &str, token: Option<String>) -> Result<(), Error> {
    let mut request = Request::get(url);
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let mut body = sender.ready().await?.send_request(request.body(())?, true)?.0.await?.into_body();
    while let Some(chunk) = body.data().await {
        body.flow_control().release_capacity(chunk?.len())?;
    }
    Ok(())
}
