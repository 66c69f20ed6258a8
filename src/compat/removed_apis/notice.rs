//! Says in the report which clients call API versions that some release removes, and in the log which of them get a 404,
//! since their own logs only say "not found". An old kubectl mostly gives up at discovery, so the log says that too.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use http::{Response, StatusCode};
use memchr::memmem::find;
use moka::sync::Cache;
use tracing::warn;

use super::versions::{REMOVED, Removed, split};
use crate::body::ReplyBody;
use crate::codec::json::node::Node;
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::compat::usage::{Need, Use};
use crate::compat::user_agent::{component_minor, is_control_plane, is_helm};
use crate::config::RemovedApisPolicy;
use crate::telemetry::log::{clip, is_within_rate};
use crate::upstream::Outbound;

const CLIENTS_REMEMBERED: u64 = 10_000;
const LARGEST_ANSWER: usize = 16 * 1024;
/// How an apiserver says that it lacks the path, rather than the object.
const UNKNOWN_PATH: [&[u8]; 2] = [b"the server could not find the requested resource", b"404 page not found"];
const GROUPS: &str = "/apis";
const LARGEST_GROUP_LIST: usize = 256 * 1024;
/// Later releases have removed only flow control's versions and those that were off by default, which few manifests name.
const LAST_WIDE_REMOVAL: u32 = 26;

static LOGGED: LazyLock<Logged> =
    LazyLock::new(|| Logged { keys: Cache::new(CLIENTS_REMEMBERED), hasher: RandomState::new() });

pub struct Notice(pub RemovedApisPolicy);

impl Repair for Notice {
    fn applies(&self, call: &Call) -> bool {
        removed(call).is_some() || self.discovering_kubectl(call).is_some()
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let response = next.send(request).await?;
            let Some(removed) = removed(call) else { return self.check_discovery(call, response).await };
            // A translation may refuse a request before the upstream has seen its token.
            if matches!(response.status().as_u16(), ..400 | 403 | 404) {
                note(call, removed);
            }
            if response.status() != StatusCode::NOT_FOUND {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let body = body.gather(LARGEST_ANSWER).await?;
            if body.as_whole().is_some_and(|answer| UNKNOWN_PATH.iter().any(|text| find(answer, text).is_some())) {
                call.meter.removed_api(removed.release);
                log_once(call, removed, self.0.serves(call.user_agent, call.identity));
            }
            Ok(Response::from_parts(head, body))
        })
    }
}

impl Notice {
    /// The release of a kubectl that asks for the list of groups, is not served, and is not in the log yet.
    fn discovering_kubectl(&self, call: &Call) -> Option<u32> {
        let is_kubectl = call.route.raw_path() == GROUPS && !is_control_plane(call.user_agent);
        let minor = is_kubectl.then(|| component_minor(call.user_agent))??;
        let is_news = || !self.0.serves(call.user_agent, call.identity) && !LOGGED.has(call, GROUPS);
        Some(minor).filter(|minor| *minor < LAST_WIDE_REMOVAL && is_news())
    }

    /// kubectl asks the same whether or not it then finds its kind, so the line can't say that it has failed.
    async fn check_discovery(&self, call: &Call<'_>, response: Response<ReplyBody>) -> RepairResult {
        let Some(minor) = self.discovering_kubectl(call).filter(|_| response.status() == StatusCode::OK) else {
            return Ok(response);
        };
        let (head, body) = response.into_parts();
        let body = body.gather(LARGEST_GROUP_LIST).await?;
        let missing = body.as_whole().map(|groups| missing_since(minor, groups)).unwrap_or_default();
        if !missing.is_empty() && LOGGED.add(call, GROUPS) {
            warn!(
                cluster = call.meter.cluster(),
                user = user(call),
                agent = clip(call.user_agent),
                client = %call.client,
                missing = Vec::from_iter(missing).join(","),
                "an old kubectl does not find the API versions that were removed since its release, so a manifest \
                 that names one fails with `no matches for kind`; to serve them, add --removed-apis-for=agent:kubectl* \
                 or --emulated-version"
            );
        }
        Ok(Response::from_parts(head, body))
    }
}

/// The versions that were removed after release 1.`minor`, and of which an `APIGroupList` has only the successor.
fn missing_since(minor: u32, groups: &[u8]) -> BTreeSet<&'static str> {
    let mut listed = BTreeSet::new();
    Node::Raw(groups).each("groups[].versions[].groupVersion", &mut |version| listed.extend(version.string()));
    let is_replaced = |row: &&Removed| {
        !listed.contains(row.api_version) && row.successors.iter().any(|successor| listed.contains(*successor))
    };
    let gone_since = REMOVED.iter().filter(|row| (minor + 1..=LAST_WIDE_REMOVAL).contains(&row.minor()));
    gone_since.filter(is_replaced).map(|row| row.api_version).collect()
}

fn removed(call: &Call) -> Option<&'static Removed> {
    call.route.resource().filter(|_| !call.route.is_head()).and_then(Removed::of)
}

/// Why a client asks for a removed version. Upgrading one that is newer than the removal changes nothing.
enum Cause {
    Manifest,
    Discovery,
    Unknown,
}

impl Cause {
    fn of(user_agent: &str, removed: &Removed) -> Self {
        let is_newer = component_minor(user_agent).is_some_and(|minor| minor >= removed.minor());
        if is_newer && is_control_plane(user_agent) {
            Self::Discovery
        } else if is_newer || is_helm(user_agent) {
            Self::Manifest
        } else {
            Self::Unknown
        }
    }
}

fn note(call: &Call, removed: &Removed) {
    let (group, version) = split(removed.api_version);
    let successor = removed.successors.first().unwrap_or(&"Pod Security Admission");
    let move_to = match Cause::of(call.user_agent, removed) {
        Cause::Manifest => &format!("{successor}, in its manifests"),
        Cause::Discovery => "nothing, since it only follows discovery",
        Cause::Unknown => successor,
    };
    let api = Some((group, version, removed.plural));
    call.note(Use { need: Need::RemovedApi, api, removed_in: Some(removed.release), move_to });
}

fn advice(call: &Call, removed: &Removed, is_served: bool) -> String {
    let cure = match Cause::of(call.user_agent, removed) {
        Cause::Manifest => "change the manifest",
        Cause::Discovery | Cause::Unknown => "change the manifest or the program that names it",
    };
    let serve = "name the client in --removed-apis-for or --emulated-version";
    match (is_served, removed.successors) {
        (false, []) => format!("{cure}, or {serve} and add --discard-pod-security-policies"),
        (false, _) => format!("{cure}, or {serve}"),
        (true, []) => format!("the kind has no successor, so {cure}, or add --discard-pod-security-policies"),
        (true, _) => {
            "no successor was found, so check the request's path, and that the client may read discovery".into()
        }
    }
}

fn log_once(call: &Call, removed: &Removed, is_served: bool) {
    if LOGGED.add(call, (removed.api_version, removed.plural)) {
        warn!(
            cluster = call.meter.cluster(),
            user = user(call),
            agent = Some(clip(call.user_agent)).filter(|agent| !agent.is_empty()),
            client = %call.client,
            api = removed.api_version,
            resource = removed.plural,
            removed_in = removed.release,
            replacement = removed.successors.first().unwrap_or(&"none"),
            "a client calls an API version that Kubernetes has removed; {}",
            advice(call, removed, is_served)
        );
    }
}

fn user<'a>(call: &Call<'a>) -> Option<&'a str> {
    call.identity.map(|identity| clip(&identity.username))
}

/// Which client the log has named for which subject.
struct Logged {
    keys: Cache<u64, ()>,
    hasher: RandomState,
}

impl Logged {
    fn has(&self, call: &Call, subject: impl Hash) -> bool {
        self.keys.contains_key(&self.key(call, subject))
    }

    /// Whether the line is due now.
    fn add(&self, call: &Call, subject: impl Hash) -> bool {
        let key = self.key(call, subject);
        !self.keys.contains_key(&key)
            && is_within_rate(call.meter, "removed_api")
            && self.keys.entry(key).or_default().is_fresh()
    }

    fn key(&self, call: &Call, subject: impl Hash) -> u64 {
        self.hasher.hash_one((call.meter.cluster(), user(call).ok_or(call.client), clip(call.user_agent), subject))
    }
}
