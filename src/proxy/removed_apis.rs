//! Says in the log which clients call API versions that are gone, since their own logs only say "not found".

use std::hash::{BuildHasher, RandomState};

use http::Response;
use memchr::memmem::find;
use moka::sync::Cache;
use tracing::warn;

use super::{Failure, Record, ReplyBody};
use crate::authn::Admitted;
use crate::removed::removal;
use crate::route::Route;
use crate::telemetry::log::{clip, has_room};

const CLIENTS_REMEMBERED: u64 = 10_000;
const LARGEST_ANSWER: usize = 16 * 1024;
/// How an apiserver says that it lacks the path, rather than the object.
const UNKNOWN_PATH: [&[u8]; 2] = [b"the server could not find the requested resource", b"404 page not found"];

pub struct RemovedApis {
    told: Cache<u64, ()>,
    hasher: RandomState,
}

impl RemovedApis {
    pub fn new() -> Self {
        Self { told: Cache::new(CLIENTS_REMEMBERED), hasher: RandomState::new() }
    }

    /// Takes a 404, and returns it unchanged.
    pub async fn notice(
        &self,
        response: Response<ReplyBody>,
        route: &Route,
        admitted: &Admitted,
        record: &Record,
    ) -> Result<Response<ReplyBody>, Failure> {
        let removed =
            route.resource().and_then(|asked| Some((removal(asked.group, asked.version, asked.plural)?, asked)));
        let Some((removal, asked)) = removed.filter(|_| record.method != http::Method::HEAD) else {
            return Ok(response);
        };
        let (head, body) = response.into_parts();
        let body = body.gather(LARGEST_ANSWER).await?;
        if matches!(&body, ReplyBody::Whole(answer) if UNKNOWN_PATH.iter().any(|text| find(answer, text).is_some())) {
            record.meter.removed_api(removal.release);
            let (cluster, agent) = (record.meter.cluster(), record.user_agent());
            let user = admitted.identity().map(|identity| clip(&identity.username));
            let client = (cluster, user.ok_or(record.client), agent);
            let key = self.hasher.hash_one((client, asked.group, asked.version, asked.plural));
            if !self.told.contains_key(&key)
                && has_room(record.meter, "removed_api")
                && self.told.entry(key).or_default().is_fresh()
            {
                warn!(
                    cluster,
                    user,
                    agent,
                    client = %record.client,
                    api = format!("{}/{}", asked.group, asked.version),
                    resource = clip(asked.plural),
                    removed_in = removal.release,
                    replacement = removal.replacement.unwrap_or("none"),
                    "a client calls an API version that Kubernetes has removed; selfLink does not help, it needs an upgrade"
                );
            }
        }
        Ok(Response::from_parts(head, body))
    }
}
