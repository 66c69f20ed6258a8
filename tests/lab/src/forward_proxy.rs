//! A proxy for `HTTPS_PROXY` that leads only to loopback ports, so that a name needs no DNS.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::port::loopback;
use crate::standin::accept_at;

/// Runs on the runtime that started it, until dropped.
pub struct ForwardProxy {
    port: u16,
    connections: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl ForwardProxy {
    /// `route` gets the head of each `CONNECT`, and gives the port to lead it to, or none to refuse it.
    pub async fn start(route: impl Fn(&str) -> Option<u16> + Clone + Send + 'static) -> Self {
        let connections = Arc::<AtomicUsize>::default();
        let counted = connections.clone();
        let (port, task) = accept_at(loopback(0), move |client| {
            counted.fetch_add(1, Ordering::SeqCst);
            let tunnel = tunnel(BufReader::new(client), route.clone());
            // An error means that one side has gone.
            async move { tunnel.await.unwrap_or(()) }
        })
        .await;
        Self { port, connections, _task: task }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections have been accepted, open or not.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

async fn tunnel(mut client: BufReader<TcpStream>, route: impl Fn(&str) -> Option<u16>) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let Some(target) = route(&head) else { return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await };
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut server = TcpStream::connect(loopback(target)).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
