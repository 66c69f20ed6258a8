//! Clients that read their token once, and would get a 401 when it has rotated and expired.
//!
//! Their use of a stale token is always noted. With `--replace-stale-tokens`, the pod's current token is sent in place
//! of one that provably was its own. Any other token goes on unchanged.

mod history;
mod own_tokens;

use futures_util::future::BoxFuture;

use self::own_tokens::OwnTokens;
use super::repair::{Call, Next, Repair, RepairResult};
use super::usage::{Need, Use};
use crate::config::StaleTokens;
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::upstream::{OnBehalfOf, Outbound};

const USED: Use = Use::of(Need::StaleToken, "a client that reloads its token file");

pub struct StaleToken {
    own: Option<OwnTokens>,
}

impl StaleToken {
    pub fn start(config: Option<&StaleTokens>, meter: Meter) -> Result<Self, SetupError> {
        Ok(Self { own: config.map(|config| OwnTokens::start(config, meter)).transpose()? })
    }
}

impl Repair for StaleToken {
    fn applies(&self, call: &Call) -> bool {
        call.has_stale_token || self.own.as_ref().zip(call.token).is_some_and(|(own, token)| !own.is_current(token))
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let current = match self.own.as_ref().zip(call.token) {
                Some((own, token)) => own.successor(token, next.upstream).await,
                None => None,
            };
            let who = current.as_ref().map_or(next.who, OnBehalfOf::Bearer);
            let response = Next { who, ..next }.send(request).await?;
            // Any other answer may be a later repair's, and so not vouch for the name in a token that nobody has checked.
            let is_accepted = matches!(response.status().as_u16(), ..400 | 403 | 404);
            if (current.is_some() || call.has_stale_token) && is_accepted {
                call.note(USED);
                // The upstream counts those that it sees, and the proxy's authenticators those that they validate.
                current.inspect(|_| call.meter.stale_token());
            }
            Ok(response)
        })
    }
}
