//! Tokens that the upstream judges. Nothing here lets anyone in.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use moka::sync::Cache;

use super::claims::Claims;
use super::digest::Digest;
use super::jwt::Jwt;
use crate::credentials::Token;
use crate::identity::Identity;

const MEMORY: Duration = Duration::from_secs(600);

pub struct Passthrough {
    /// Tokens that the upstream accepted lately, with the identity that each claims.
    proven: Cache<Digest, Option<Arc<Identity>>>,
}

pub struct Unjudged {
    pub token: Token,
    /// Whether it may share a connection, which the apiserver would close after a 401.
    pub proven: bool,
    pub(super) claimed: Option<Arc<Identity>>,
    digest: Digest,
}

impl Passthrough {
    pub fn new(cache_size: u64) -> Self {
        Self { proven: Cache::builder().max_capacity(cache_size).time_to_live(MEMORY).build() }
    }

    pub fn admit(&self, token: Token) -> Unjudged {
        let digest = Digest::of(&token);
        let known = self.proven.get(&digest);
        let proven = known.is_some();
        Unjudged { claimed: known.unwrap_or_else(|| claimed_identity(&token).map(Arc::new)), token, proven, digest }
    }

    pub fn observe(&self, unjudged: &Unjudged, status: StatusCode) {
        if status == StatusCode::UNAUTHORIZED {
            self.proven.invalidate(&unjudged.digest);
        } else if !unjudged.proven && (status.is_success() || status == StatusCode::NOT_FOUND) {
            self.proven.insert(unjudged.digest, unjudged.claimed.clone());
        }
    }
}

fn claimed_identity(token: &Token) -> Option<Identity> {
    let jwt = Jwt::parse(token)?;
    if jwt.is_legacy() {
        let claim = |name| jwt.text(&format!("kubernetes.io/serviceaccount/{name}"));
        return Some(Identity::service_account(claim("namespace")?, claim("service-account.name")?));
    }
    Claims::read(&jwt).ok().map(|claims| claims.identity())
}
