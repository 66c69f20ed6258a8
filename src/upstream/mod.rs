//! Connections to one apiserver, and the requests and replies that travel on them.

mod batched_body;
mod channel;
mod client;
mod client_body;
mod dial;
mod error;
pub mod fetch;
mod forward_proxy;
mod http1;
mod http2;
mod incoming_body;
pub mod kubeconfig;
mod outbound;
mod own_client;
mod own_credential;
mod redirect;
mod reply_body;
mod request_body;
mod server_verifier;
mod transport;
mod yielding_reader;

pub use self::batched_body::{BatchedBody, Flush};
pub use self::client::Upstream;
pub use self::client_body::ClientBody;
pub use self::dial::HANDSHAKE_TIMEOUT;
pub use self::error::{BoxError, UpstreamError};
pub use self::http1::MOST_HEADERS;
pub use self::outbound::{OnBehalfOf, Outbound, Pool};
pub use self::own_client::{CallError, OwnBody, OwnClient};
pub use self::reply_body::{BodyError, ReplyBody};
pub use self::request_body::RequestBody;
pub use self::transport::Role;
