//! Refuses the tokens of a provider that only other clusters trust, since this cluster's tenant could replay them there.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};

use super::id_token;
use super::provider::Provider;
use crate::api::credentials::Token;
use crate::authn::authenticator::{Authenticator, Credentials, Outcome};
use crate::authn::refusal::Reason;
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

impl Authenticator for OtherIssuers {
    fn cached(&self, _: &Credentials) -> Outcome {
        Outcome::NotMine
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        let issuer = credentials.token().and_then(|bearer| configured_issuer(&bearer.token));
        let refusal = issuer
            .map(|_| Reason::Issuer.because("only another cluster's authentication configuration has its issuer"));
        ready(refusal.map_or(Outcome::NotMine, Outcome::Refused)).boxed()
    }
}
