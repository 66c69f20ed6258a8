//! Keeps an account's token Secret listed through a write that leaves it out. Kubernetes made another one then.

use bytes::Bytes;
use http::StatusCode;
use serde_json::Value;

use super::name;
use super::write::{Write, list_secret, message};
use crate::api::route::Resource;
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::patch::{PatchType, merge};
use crate::compat::removed_apis::precondition;
use crate::compat::removed_apis::serve::exchange::{Exchange, Outcome, bad_reply};
use crate::compat::removed_apis::serve::stored;

/// Sets the request's body. Returns the `resourceVersion` that the write has got as a condition.
pub async fn prepare(
    exchange: &mut Exchange<'_>,
    account: Resource<'_>,
    write: &Write,
    stored: Option<Bytes>,
) -> Outcome<Option<String>> {
    write.restore(exchange);
    let Some(stored) = stored else { return Ok(None) };
    let _parsed = exchange.room_to_parse([&write.body[..], &stored])?;
    let stored = json::value::parse_stored(&stored).map_err(bad_reply)?;
    // An account that was restored from a copy lists the original's Secret before its own.
    let token = listed(&stored).rfind(|secret| name::is_for_token_of(stored.text("metadata.name"), secret));
    let Some(token) = token else { return Ok(None) };

    let patch_type = write.patch_type.filter(|patch_type| *patch_type != PatchType::Apply);
    let mut wanted = write.parse()?;
    if let Some(patch_type) = patch_type {
        let patch = std::mem::replace(&mut wanted, stored.clone());
        patch_type.apply(&mut wanted, patch, message())?;
    }
    if listed(&wanted).any(|secret| secret == token) || is_gone(exchange, account, token).await? {
        return Ok(None);
    }
    list_secret(&mut wanted, token);
    let mut body = if patch_type.is_some() { merge::between(&stored, wanted) } else { wanted };
    let precondition = precondition::add(&mut body, &stored);
    write.replace(exchange, &body);
    Ok(precondition)
}

fn listed(account: &Value) -> impl DoubleEndedIterator<Item = &str> {
    account.list("secrets").iter().map(|secret| secret.text("name"))
}

async fn is_gone(exchange: &Exchange<'_>, account: Resource<'_>, secret: &str) -> Outcome<bool> {
    let secret = stored::metadata(exchange, Resource { plural: "secrets", name: Some(secret), ..account }).await?;
    Ok(secret.is_err_and(|response| response.status() == StatusCode::NOT_FOUND))
}
