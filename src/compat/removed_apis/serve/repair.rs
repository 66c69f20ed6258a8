//! Decides what a request needs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::admission::Admission;
use super::exchange::{Exchange, Outcome};
use super::helm::Uninstalls;
use super::moves::Versioned;
use super::pod_security_policy::Discarded;
use super::reviews::Reviews;
use super::served::{Availability, Served};
use super::target::Target;
use super::turns::Turns;
use super::{current, discovery, openapi, pod_security_policy, read_back, resource};
use crate::api::route::{Resource, Verb};
use crate::compat::removed_apis::applied::History;
use crate::compat::removed_apis::versions::Removed;
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::compat::usage::Translation;
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

pub struct RemovedApis {
    policy: RemovedApisPolicy,
    turns: Turns,
    served: Arc<Served>,
    discarded: Discarded,
    uninstalls: Uninstalls,
}

enum Need {
    Discovery(discovery::Document),
    OpenApi(openapi::Document),
    Removed(&'static Removed),
    /// A write, or a read of one object, in a version that is not removed.
    Current,
}

impl Need {
    fn of(call: &Call) -> Option<Self> {
        let route = call.route;
        if route.is_head() || route.is_relayed() {
            return None;
        }
        let Some(asked) = route.resource() else {
            let path = Some(route.raw_path()).filter(|_| route.verb() == Verb::Get)?;
            let discovery = discovery::Document::at(path).map(Self::Discovery);
            return discovery.or_else(|| openapi::Document::at(path).map(Self::OpenApi));
        };
        let is_write = matches!(route.verb(), Verb::Create | Verb::Update | Verb::Patch)
            || route.verb() == Verb::Delete && Versioned::of(asked, asked).is_some();
        let is_current = is_write || read_back::resource(call).is_some();
        Removed::of(asked).map(Self::Removed).or(is_current.then_some(Self::Current))
    }
}

impl RemovedApis {
    pub fn new(policy: RemovedApisPolicy) -> Self {
        Self {
            policy,
            turns: Turns::default(),
            served: Arc::default(),
            discarded: Discarded::default(),
            uninstalls: Uninstalls::default(),
        }
    }

    /// The repair that has to follow this one.
    pub fn admission(&self) -> Admission {
        Admission { policy: self.policy.clone(), served: self.served.clone(), turns: Turns::default() }
    }

    /// Follows this one too.
    pub fn reviews(&self) -> Reviews {
        Reviews { policy: self.policy.clone(), served: self.served.clone() }
    }

    async fn answer(&self, exchange: &mut Exchange<'_>) -> Outcome {
        let discards = self.policy.discards_pod_security_policies;
        let response = match Need::of(exchange.call) {
            Some(Need::Discovery(document)) => {
                let minor = self.policy.client_minor(exchange.call.user_agent, exchange.call.identity);
                discovery::answer(exchange, &self.served, document, discards, minor).await
            }
            Some(Need::OpenApi(document)) => {
                Box::pin(openapi::answer(exchange, &self.served, document, discards)).await
            }
            Some(Need::Removed(removed)) => match self.served.availability(exchange, removed).await? {
                Availability::InSuccessor(successor) => match Target::new(exchange.call.route, removed, successor) {
                    Some(target) => {
                        note(exchange.call, removed, Some(target.successor.api_version));
                        let deleted = self.guard_moves(exchange, Some(target.resource)).await?;
                        Box::pin(resource::answer(exchange, &self.served, &target, &deleted)).await
                    }
                    None => exchange.send().await,
                },
                Availability::Discontinued if discards => {
                    note(exchange.call, removed, None);
                    pod_security_policy::discard(exchange, removed, &self.discarded).await
                }
                Availability::Discontinued => pod_security_policy::explain_absence(exchange, removed).await,
                Availability::LeftToUpstream => current::forward(exchange, &self.served).await,
            },
            Some(Need::Current) | None => {
                self.guard_moves(exchange, None).await?;
                current::forward(exchange, &self.served).await
            }
        };
        read_back::show(exchange, response?).await
    }

    /// `successor` is where the upstream has the object, if that is not where the client asks.
    async fn guard_moves(&self, exchange: &mut Exchange<'_>, successor: Option<Resource<'_>>) -> Outcome<History> {
        match exchange.call.route.resource().and_then(|asked| Versioned::of(asked, successor.unwrap_or(asked))) {
            Some(object) => Box::pin(object.guard(exchange, &self.uninstalls)).await,
            None => Ok(History::default()),
        }
    }
}

fn note(call: &Call, removed: &Removed, to: Option<&'static str>) {
    call.usage.note_translation(Translation { from: removed.api_version, to, resource: removed.plural });
}

impl Repair for RemovedApis {
    fn applies(&self, call: &Call) -> bool {
        Need::of(call).is_some() && self.policy.serves(call.user_agent, call.identity)
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let mut exchange = Exchange::new(call, request, next, &self.turns);
            exchange.shown_minor = self.policy.shown_minor(call.user_agent, call.identity);
            exchange.emulated_minor = self.policy.emulated_minor(call.user_agent, call.identity);
            exchange.may_add_rights = self.policy.rights_minor(call.user_agent, call.identity).is_some();
            let outcome = self.answer(&mut exchange).await;
            exchange.finish(outcome)
        })
    }
}
