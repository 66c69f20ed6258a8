//! Asks a proxy that runs in the same pod or on the same machine.

use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use crate::error::SetupError;
use crate::server::local::socket_name;

/// None if no proxy has that admin address.
pub async fn ask<T: DeserializeOwned>(admin: SocketAddr, command: &str) -> Result<Option<T>, SetupError> {
    let Ok(mut socket) = UnixStream::connect(socket_name(admin, command)).await else { return Ok(None) };
    let mut json = Vec::new();
    let answer = socket.read_to_end(&mut json).await.ok().and_then(|_| serde_json::from_slice(&json).ok());
    answer.map(Some).ok_or_else(|| {
        SetupError::new("the proxy gave no answer", "run the proxy's own binary, as its user or as root")
    })
}
