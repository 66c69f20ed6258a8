//! What `vestibule doctor` may see of authentication. It describes, and leaves every verdict to the chain.

use std::sync::Arc;

use super::apiserver::Apiserver;
use super::token::claims::Claims;
use super::token::clock::unix_now;
use super::token::jwt::Jwt;
use super::token::key::{Signature, check_signature};
use super::token::keyring::{KeySource, Keyring};
use crate::api::credentials::Token;
use crate::config::Authentication;
use crate::telemetry::Meter;

/// The keys, issuers and audiences that tokens are held to.
pub struct Trust(Arc<Keyring>);

/// A test that a token is put to.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Form,
    Signature,
    Route,
    Issuer,
    Audience,
    Time,
    Existence,
    Review,
    Verdict,
}

impl Trust {
    /// Reads them once, from where `serve` does. The error says why they can't be had.
    pub async fn read(config: &Authentication, upstream: kube::Client, meter: Meter) -> Result<Self, String> {
        let source = KeySource::new(Apiserver::new("upstream", upstream, config.review_timeout, meter), config);
        source.map_err(|error| error.to_string())?.read_once().await.map(Self)
    }

    pub fn key_ids(&self) -> Vec<&str> {
        self.0.keys.iter().map(|key| key.id.as_str()).collect()
    }

    pub fn issuers(&self) -> &[String] {
        &self.0.issuers
    }

    pub fn audiences(&self) -> &[String] {
        &self.0.audiences
    }

    /// The tests that the token passes before any apiserver is asked, up to the first that it does not, with what each
    /// found.
    pub fn steps_passed(&self, token: &Token) -> Vec<(Step, String)> {
        let Some(jwt) = Jwt::parse(token) else {
            return vec![(Step::Form, "not a JWT, so only a TokenReview can validate it".into())];
        };
        let kind = match (jwt.is_legacy(), jwt.is_service_account()) {
            (true, _) => "a legacy service account token",
            (false, true) => "a service account token",
            (false, false) => "a JWT, but no service account's,",
        };
        let mut steps =
            vec![(Step::Form, format!("{kind} that claims to be {:?}", jwt.text("sub").unwrap_or_default()))];
        match (check_signature(&self.0.keys, &jwt), &jwt.signed) {
            (Signature::Valid, Some(signed)) => {
                steps.push((Step::Signature, format!("made with a key of the upstream ({})", signed.algorithm)));
                if !jwt.is_legacy() && !self.0.issuers.is_empty() {
                    steps.extend(self.claims_passed(&jwt));
                }
            }
            (Signature::OtherKey, Some(_)) => {
                steps.push((Step::Route, "no known key signed it, so only a TokenReview could let it in".into()));
            }
            _ => {}
        }
        steps
    }

    fn claims_passed(&self, jwt: &Jwt) -> Vec<(Step, String)> {
        let (Ok(claims), now) = (Claims::read(jwt), unix_now()) else { return Vec::new() };
        let issuer = format!("{:?} is accepted", jwt.text("iss").unwrap_or_default());
        let audience = match jwt.audiences_among(&self.0.audiences).first() {
            Some(audience) => format!("{audience:?} is accepted"),
            None => "it names none, which counts as naming all".into(),
        };
        let life = match jwt.expiry().map(|expiry| expiry.saturating_sub(now)) {
            Some(left) if left >= 0 => format!("it expires in {left} s"),
            Some(_) => "it has expired, but less than a minute ago, which Kubernetes forgives".into(),
            None => "it never expires".into(),
        };
        let outcomes = [
            (Step::Issuer, claims.check_issuer(&self.0).map(|()| issuer)),
            (Step::Audience, claims.check_audience(&self.0).map(|()| audience)),
            (Step::Time, claims.check_times(now).map(|()| life)),
        ];
        outcomes.into_iter().map_while(|(name, outcome)| Some((name, outcome.ok()?))).collect()
    }
}
