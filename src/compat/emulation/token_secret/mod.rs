//! Gives a new service account its token Secret, as Kubernetes did before 1.24.
//!
//! The proxy only names the Secret, lists it and creates it empty. The upstream's token controller still fills it, and
//! deletes it with its account.

mod create;
mod keep;
mod name;
mod write;

use futures_util::future::BoxFuture;
use http::StatusCode;

use self::write::Write;
use crate::api::identity::Identity;
use crate::api::route::{Resource, Route, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::serve::exchange::{Exchange, Outcome, bad_reply};
use crate::compat::removed_apis::serve::retry::Retry;
use crate::compat::removed_apis::serve::stored;
use crate::compat::removed_apis::serve::turns::Turns;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

const FIRST_MINOR_WITHOUT_SECRETS: u32 = 24;

pub struct TokenSecret {
    policy: RemovedApisPolicy,
    turns: Turns,
}

impl TokenSecret {
    pub fn new(policy: RemovedApisPolicy) -> Self {
        Self { policy, turns: Turns::default() }
    }
}

impl RemovedApisPolicy {
    /// Whether a request may create an account and then its Secret, so that it must go on if its client leaves.
    pub fn gives_token_secret(&self, route: &Route, user_agent: &str, identity: Option<&Identity>) -> bool {
        written(route).is_some()
            && self.rights_minor(user_agent, identity).is_some_and(|minor| minor < FIRST_MINOR_WITHOUT_SECRETS)
    }
}

impl Repair for TokenSecret {
    fn applies(&self, call: &Call) -> bool {
        self.policy.gives_token_secret(call.route, call.user_agent, call.identity)
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            // An earlier repair sends its own reads this way too.
            let route = Route::parse(&request.method, &request.path).ok();
            let Some(account) = route.as_ref().and_then(written) else { return next.send(request).await };
            let mut exchange = Exchange::new(call, request, next, &self.turns);
            let outcome = write(&mut exchange, account).await;
            exchange.finish(outcome)
        })
    }
}

fn written(route: &Route) -> Option<Resource<'_>> {
    let resource = route.resource().filter(|resource| resource.plural == "serviceaccounts")?;
    let is_write = match route.verb() {
        Verb::Create => resource.name.is_none(),
        Verb::Update | Verb::Patch => resource.name.is_some(),
        _ => false,
    };
    let is_account = resource.group.is_empty() && resource.namespace.is_some() && resource.subresource.is_none();
    (is_write && is_account).then_some(resource)
}

async fn write(exchange: &mut Exchange<'_>, account: Resource<'_>) -> Outcome {
    let (verb, patch_type) = (exchange.call.route.verb(), exchange.patch_type());
    if verb == Verb::Patch && patch_type.is_none() || upstream_makes_secrets(exchange).await? {
        return exchange.send().await;
    }
    let write = Write::of(exchange).await?;
    if verb == Verb::Create {
        return create::send(exchange, account, &write).await;
    }
    let mut retry = Retry::new(account);
    loop {
        let stored = match verb {
            Verb::Patch => stored::for_patch(exchange, account).await?,
            _ => stored::for_update(exchange, account).await?,
        };
        let is_missing = stored.as_ref().is_err_and(|response| response.status() == StatusCode::NOT_FOUND);
        if is_missing && write.patch_type == Some(PatchType::Apply) {
            return create::send(exchange, account, &write).await;
        }
        let precondition = match stored::if_readable(stored) {
            Ok(stored) => keep::prepare(exchange, account, &write, stored).await?,
            Err(response) => return Ok(response.map(ReplyBody::whole)),
        };
        let response = exchange.send().await?;
        if let Some(response) = retry.settle(exchange, response, precondition).await? {
            return Ok(response);
        }
    }
}

async fn upstream_makes_secrets(exchange: &Exchange<'_>) -> Outcome<bool> {
    let response = exchange.get("/version".into()).await?;
    match response.status() {
        StatusCode::OK => {
            let version = json::value::parse(response.body()).map_err(bad_reply)?;
            // Some distributions write "23+".
            let minor = version.text("minor").trim_end_matches('+').parse::<u32>();
            Ok(minor.is_ok_and(|minor| minor < FIRST_MINOR_WITHOUT_SECRETS))
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Ok(false),
        status => Err(StatusError::unanswered(status, "its version").into()),
    }
}
