//! `kubectl create priorityclass` up to 1.18 sends an empty `preemptionPolicy`. Its own apiserver dropped the field, which
//! was behind a feature gate, and today's refuses the value.

use futures_util::future::BoxFuture;
use http::header::CONTENT_LENGTH;

use crate::api::route::{Resource, Verb};
use crate::body::{RequestBody, charged};
use crate::codec::json::node::Node;
use crate::compat::repair::{Call, Next, Repair, RepairResult, read_body};
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

const FIRST_MINOR_WITH_POLICY: u32 = 19;

pub struct PriorityClass(pub RemovedApisPolicy);

impl Repair for PriorityClass {
    fn applies(&self, call: &Call) -> bool {
        let is_class = |asked: Resource| (asked.group, asked.plural) == ("scheduling.k8s.io", "priorityclasses");
        call.route.verb() == Verb::Create
            && call.route.resource().is_some_and(is_class)
            && self.0.client_minor(call.user_agent, call.identity).is_some_and(|minor| minor < FIRST_MINOR_WITH_POLICY)
    }

    fn run<'a>(&'a self, call: &'a Call, mut request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            if let Some(class) = read_body(&mut request).await?.as_deref().and_then(without_empty_policy) {
                request.headers.insert(CONTENT_LENGTH, class.len().into());
                request.body = RequestBody::whole(charged(class, call.consumer.charge(0)));
            }
            next.send(request).await
        })
    }
}

/// `None` unless `class` is JSON with an empty policy.
fn without_empty_policy(class: &[u8]) -> Option<Vec<u8>> {
    let mut class = Node::Raw(class);
    class.remove("preemptionPolicy")?.is("").then(|| class.to_vec())
}
