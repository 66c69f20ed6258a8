//! Tokens that the upstream judges. Nothing here lets anyone in.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use moka::sync::Cache;

use super::Refusal;
use super::claims::Claims;
use super::digest::Digest;
use super::jwt::Jwt;
use super::lobby::{Lobby, Seat};
use crate::config::Authentication;
use crate::credentials::Token;
use crate::identity::Identity;

const MEMORY: Duration = Duration::from_secs(600);

pub struct Passthrough {
    /// Tokens that the upstream accepted lately, with the identity that each claims.
    proven: Cache<Digest, Option<Arc<Identity>>>,
    lobby: Lobby,
}

pub struct Unjudged {
    pub token: Token,
    pub(super) claimed: Option<Arc<Identity>>,
    digest: Digest,
    seat: Option<Seat>,
}

impl Unjudged {
    /// Whether it may share a connection, which the apiserver would close after a 401.
    pub fn is_proven(&self) -> bool {
        self.seat.is_none()
    }
}

impl Passthrough {
    pub fn new(config: &Authentication) -> Self {
        Self {
            proven: Cache::builder().max_capacity(config.cache_size).time_to_live(MEMORY).build(),
            lobby: Lobby::new(config),
        }
    }

    pub async fn admit(&self, token: Token) -> Result<Unjudged, Refusal> {
        let digest = Digest::of(&token);
        let (mut known, mut seat) = (self.proven.get(&digest), None);
        if known.is_none() {
            seat = Some(self.lobby.seat().await?);
            // Those who went first may have proved it meanwhile.
            known = self.proven.get(&digest);
        }
        let seat = seat.filter(|_| known.is_none());
        Ok(Unjudged { claimed: known.unwrap_or_else(|| claimed_identity(&token).map(Arc::new)), token, digest, seat })
    }

    pub fn observe(&self, unjudged: &Unjudged, status: StatusCode) {
        if status == StatusCode::UNAUTHORIZED {
            self.proven.invalidate(&unjudged.digest);
        } else if !unjudged.is_proven() && (status.is_success() || status == StatusCode::NOT_FOUND) {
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
