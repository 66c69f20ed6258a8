//! The bodies of requests and replies on their way through, and what they hold meanwhile.
//!
//! A body is read no faster than it is sent on. What has arrived nevertheless is counted as it arrives.

mod charged;
mod inbox;
mod pipeline;
mod reply;
mod request;
mod source;
mod upload;

pub use self::charged::charged;
pub use self::inbox::Inbox;
pub use self::pipeline::ORDINARY;
pub use self::reply::{Interrupt, ReplyBody};
pub use self::request::{GatherError, RequestBody};
pub use self::source::{BodyError, Source};
