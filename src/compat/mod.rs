//! Repairs for old clients. Each is a folder with a [`Repair`], and a line in [`repairs`].

mod clients;
mod compression;
pub mod pod_priority;
mod removed_apis;
mod repair;
pub mod self_link;

use self::pod_priority::PodPriority;
use self::removed_apis::RemovedApis;
pub use self::repair::{Call, Next, Repair, RepairError};
use self::self_link::SelfLink;
use crate::config::ClusterConfig;

/// A cluster's repairs. The first sees the request first, and the reply last.
pub fn repairs(config: &ClusterConfig) -> Vec<Box<dyn Repair>> {
    let mut repairs: Vec<Box<dyn Repair>> = vec![Box::new(SelfLink::new(config.links.clone())), Box::new(RemovedApis)];
    if config.repair_pod_priority {
        repairs.push(Box::new(PodPriority));
    }
    repairs
}
