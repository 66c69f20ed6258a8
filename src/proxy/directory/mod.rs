//! `GET /clusters` and `GET /kubeconfig`, which a gateway answers itself at its own name.

mod address;
mod pages;

use std::sync::Arc;

use http::header::{CACHE_CONTROL, CONTENT_TYPE, WARNING, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, Response};

use self::address::Address;
use super::failure::Failure;
use super::record::Record;
use super::{Peer, Proxy, Reply, ReplyKind, shares, target};
use crate::api::credentials::Token;
use crate::api::route::Route;
use crate::authn::{Admitted, Reason, Refusal};
use crate::body::{ReplyBody, charged};
use crate::clusters::{Directory, Listed};
use crate::limits::{Consumer, Resource};
use crate::telemetry::Meter;

/// kubectl prints this warning, even while its output goes to a file.
const NO_CONTEXT: HeaderValue = HeaderValue::from_static(
    r#"299 - "this kubeconfig is empty, because you may enter no cluster; ask the gateway's administrator for access""#,
);

#[derive(Clone, Copy, PartialEq)]
enum Page {
    Clusters,
    Kubeconfig,
}

/// A request that is the gateway's own.
pub struct Query<'a> {
    directory: &'a Directory,
    page: Page,
    host: Option<Authority>,
}

impl Proxy {
    /// None for a request that belongs to a cluster.
    pub(super) fn query(&self, head: &Parts, peer: &Peer) -> Option<Query<'_>> {
        let directory = self.clusters.directory.as_ref()?;
        let path = head.uri.path();
        let page = match path {
            "/clusters" | "/clusters/" => Page::Clusters,
            "/kubeconfig" | "/kubeconfig/" => Page::Kubeconfig,
            _ => return None,
        };
        let host = target::take_host(&mut head.clone()).ok()?;
        let is_own = self.clusters.is_unclaimed(host.as_ref().map(Authority::host), peer.server_name.as_deref(), path);
        is_own.then_some(Query { directory, page, host })
    }

    pub(super) async fn answer(
        &self,
        Query { directory, page, host }: Query<'_>,
        mut head: Parts,
        peer: &Peer,
        consumer: &Arc<Consumer>,
        record: &mut Record<'_>,
    ) -> Result<Reply, Failure> {
        if let Some(Ok(route)) = head.uri.path_and_query().map(|path| Route::parse(&head.method, path)) {
            record.routed(&Meter::PROCESS, &route);
        }
        if !matches!(head.method, Method::GET | Method::HEAD) {
            return Err(Failure::OnlyGet);
        }
        if head.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Err(Failure::BadRequest("only the caller's own clusters are listed; drop --as".into()));
        }
        let address = Address::of(host, &head.headers, self.trusts(peer.address))?;
        let authority = directory.roots.for_client(address.is_terminated);
        let _in_flight = shares::admit(consumer, false).await?;

        let mut warning = None;
        let text = match (self.take_token(&mut head.headers)?, page) {
            (None, Page::Clusters) => {
                return Err(Reason::NoCredential.because("the request has no bearer token").into());
            }
            (None, Page::Kubeconfig) => {
                let logins = directory.authenticator.logins().await?;
                if logins.is_empty() {
                    let detail = "the request has no bearer token, and no issuer has an audience for the whole gateway";
                    return Err(Reason::NoCredential.because(detail).into());
                }
                pages::login_kubeconfig(&address, authority.as_deref(), &logins)?
            }
            (Some(token), Page::Clusters) => {
                pages::clusters(&address, &self.entries(directory, token, &head.headers, consumer, record).await?)
            }
            (Some(token), Page::Kubeconfig) => {
                let entries = self.entries(directory, token, &head.headers, consumer, record).await?;
                warning = entries.is_empty().then_some(NO_CONTEXT);
                pages::kubeconfig(&address, authority.as_deref(), &entries)?
            }
        };
        let charge = consumer.try_charge(Resource::Memory, text.capacity())?;
        let body = if head.method == Method::HEAD { Vec::new() } else { text.into_bytes() };
        let mut response = Response::new(ReplyBody::whole(charged(body, charge)));
        let media_type = if page == Page::Clusters { "application/json" } else { "application/yaml" };
        // The answer depends on the caller and on `Host`, so no cache may give it to another.
        for (name, value) in
            [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
        {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        if let Some(warning) = warning {
            response.headers_mut().insert(WARNING, warning);
        }
        Ok((response, ReplyKind::Body))
    }

    async fn entries(
        &self,
        directory: &Directory,
        token: Token,
        headers: &HeaderMap,
        consumer: &Arc<Consumer>,
        record: &mut Record<'_>,
    ) -> Result<Vec<Listed>, Refusal> {
        let unfinished = || Reason::ListIncomplete.because("the gateway is still looking for the host's vclusters");
        let all = self.clusters.all_once_complete().ok_or_else(unfinished)?;
        let authenticated = directory.authenticate(&token, &all).await;
        let (caller, passes) = authenticated.inspect_err(|_| record.refused_token = Some(token))?;
        consumer.move_to(&directory.account.user(&caller.identity.username));
        record.admitted(&Admitted::Identified(caller), headers);
        directory.authorize(passes, &all).await
    }
}
