//! Answers the requests of the clients that get removed versions. Every request to the upstream is made as the caller.

mod admission;
mod current;
mod delete;
mod discovery;
mod dropped;
pub mod exchange;
mod failure;
mod helm;
mod moves;
mod old_patch;
mod old_update;
mod openapi;
mod pod_security_policy;
mod read_back;
mod references;
mod repair;
mod resource;
mod respond;
pub mod retry;
mod reviews;
mod served;
mod status;
pub mod stored;
pub mod target;
pub mod turns;
mod write;

pub use self::repair::RemovedApis;
