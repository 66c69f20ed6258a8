//! Repairs for old clients. Each is a folder with a [`Repair`], and a line in [`repairs`].

mod clients;
pub mod emulation;
pub mod pod_priority;
pub mod removed_apis;
mod repair;
mod rewrite;
pub mod self_link;
mod stale_token;
pub mod usage;
mod user_agent;

use self::emulation::token_secret::TokenSecret;
use self::pod_priority::PodPriority;
use self::removed_apis::{Notice, RemovedApis};
pub use self::repair::{Call, Effect, Next, Repair, RepairError, read_body};
use self::self_link::SelfLink;
use self::stale_token::StaleToken;
use crate::config::ClusterConfig;
use crate::error::SetupError;
use crate::telemetry::Meter;

/// A cluster's repairs. The first sees the request first, and the reply last.
pub fn repairs(config: &ClusterConfig, meter: Meter) -> Result<Vec<Box<dyn Repair>>, SetupError> {
    let mut repairs: Vec<Box<dyn Repair>> = vec![
        Box::new(StaleToken::start(config.stale_tokens.as_ref(), meter)?),
        Box::new(SelfLink::new(config.links.clone())),
        Box::new(Notice(config.removed_apis.clone())),
    ];
    if config.removed_apis.is_on() {
        let removed_apis = RemovedApis::new(config.removed_apis.clone());
        let admission = removed_apis.admission();
        let reviews = removed_apis.reviews();
        repairs.push(Box::new(emulation::hide::HideFields(config.removed_apis.clone())));
        repairs.push(Box::new(emulation::export::Export(config.removed_apis.clone())));
        repairs.push(Box::new(emulation::priority_class::PriorityClass(config.removed_apis.clone())));
        repairs.push(Box::new(removed_apis));
        repairs.push(Box::new(admission));
        repairs.push(Box::new(reviews));
        repairs.push(Box::new(TokenSecret::new(config.removed_apis.clone())));
    }
    if config.repair_pod_priority {
        repairs.push(Box::new(PodPriority));
    }
    Ok(repairs)
}
