//! Refuses a provider's token that no earlier link took, since this cluster's tenant could replay it. Such a token is
//! damaged, or only other clusters trust its provider.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};

use super::id_token;
use super::provider::Provider;
use crate::api::credentials::Token;
use crate::authn::authenticator::{Authenticator, Credentials, Outcome};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::damaged::Remains;
use crate::authn::token::jwt::Jwt;

pub struct OtherIssuers;

/// The issuer of a token, if any cluster of this process has it in its file.
pub fn configured_issuer(token: &Token) -> Option<String> {
    let mut providers = Some(Provider::all()).filter(|all| !all.is_empty())?;
    let jwt = Jwt::parse(token)?;
    let issuer = id_token::issuer(&jwt)?;
    providers.retain(|provider| provider.issuer() == issuer);
    // Clusters share their issuer's name, so only the key tells whose service account it is.
    let is_signed_by = |provider: &Provider| jwt.signed.as_ref().is_some_and(|signed| provider.has_signed(signed));
    providers.iter().any(|provider| !jwt.is_service_account() || is_signed_by(provider)).then_some(issuer)
}

pub fn refusal(token: &Token) -> Option<Refusal> {
    if configured_issuer(token).is_some() {
        return Some(Reason::Issuer.because(
            "only another cluster's authentication configuration has its issuer, or --authenticators leaves out oidc",
        ));
    }
    let providers = Some(Provider::all()).filter(|all| !all.is_empty())?;
    let remains = Remains::of(token, Jwt::parse(token).as_ref())?;
    let issuer = providers.iter().map(|provider| provider.issuer()).find(|issuer| remains.names_issuer(issuer))?;
    Some(Reason::Malformed.because(format!("the token is a damaged one of {issuer}; is it cut short, or encoded?")))
}

impl Authenticator for OtherIssuers {
    fn cached(&self, _: &Credentials) -> Outcome {
        Outcome::NotMine
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        let refusal = credentials.token().and_then(|bearer| refusal(&bearer.token));
        ready(refusal.map_or(Outcome::NotMine, Outcome::Refused)).boxed()
    }
}
