//! Discovery, with the removed versions that this client can use, in the order of its release.

use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, IF_NONE_MATCH};
use serde_json::{Value, json};

use super::exchange::{Exchange, Outcome, bad_reply, format_of};
use super::served::{Availability, Served};
use crate::api::media::Format;
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::discovery::{add_to_aggregated, add_to_group, add_to_groups, add_to_resources};
use crate::compat::removed_apis::preferences;
use crate::compat::removed_apis::versions::{REMOVED, Removed};

#[derive(Clone, Copy)]
pub enum Document {
    Groups,
    Group(&'static str),
    Resources(&'static str),
}

impl Document {
    /// `None` for a document to which nothing is ever added.
    pub fn at(path: &str) -> Option<Self> {
        let path = path.strip_prefix("/apis")?;
        let Some(name) = path.strip_suffix('/').unwrap_or(path).strip_prefix('/') else {
            return matches!(path, "" | "/").then_some(Self::Groups);
        };
        REMOVED.iter().find_map(|row| match name {
            _ if name == row.group() => Some(Self::Group(row.group())),
            _ => (name == row.api_version).then_some(Self::Resources(row.api_version)),
        })
    }

    fn covers(self, removed: &Removed) -> bool {
        match self {
            Self::Groups => true,
            Self::Group(group) => removed.group() == group,
            Self::Resources(api_version) => removed.api_version == api_version,
        }
    }

    /// What stands in for one that the upstream lacks.
    fn empty(self) -> Value {
        match self {
            Self::Groups => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": []}),
            Self::Group(name) => json!({"kind": "APIGroup", "apiVersion": "v1", "name": name}),
            Self::Resources(name) => json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": name}),
        }
    }
}

/// `minor` is the client's release, if that is known.
pub async fn answer(
    exchange: &mut Exchange<'_>,
    served: &Served,
    document: Document,
    discards: bool,
    minor: Option<u32>,
) -> Outcome {
    let ordered = |document: Vec<u8>| match minor {
        Some(minor) => preferences::order(&document, minor),
        None => document,
    };
    let Ok(accepted) = exchange.accepted() else { return exchange.send().await };
    exchange.set_accept(accepted.in_json);
    // The upstream's tag is for a document that this client has never seen.
    exchange.request.headers.remove(IF_NONE_MATCH);
    let response = exchange.send().await?;
    let response = exchange.gather(response).await?;
    let is_missing = response.status() == StatusCode::NOT_FOUND;
    let is_readable = response.status() == StatusCode::OK && format_of(&response) == Some(Format::Json);
    if !is_missing && !is_readable {
        return Ok(response.map(ReplyBody::whole));
    }
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|media_type| media_type.to_str().ok());
    if media_type.is_some_and(|media_type| media_type.contains("as=APIGroupDiscoveryList")) {
        let aggregated = add_to_aggregated(response.body(), discards).map_err(bad_reply)?;
        return Ok(exchange.with_object(response, ordered(aggregated))?);
    }

    let mut added = Vec::new();
    for removed in REMOVED.iter().filter(|removed| document.covers(removed)) {
        match served.availability(exchange, removed).await? {
            Availability::InSuccessor(successor) => added.push((removed, Some(successor.api_version))),
            Availability::Discontinued if discards => added.push((removed, None)),
            _ => {}
        }
    }
    if is_missing && added.is_empty() {
        return Ok(response.map(ReplyBody::whole));
    }
    let mut successors: Vec<(&str, Bytes)> = Vec::new();
    for api_version in added.iter().filter_map(|(_, successor)| *successor) {
        if matches!(document, Document::Resources(_)) && successors.iter().all(|(known, _)| *known != api_version) {
            let list = exchange.get(format!("/apis/{api_version}")).await?;
            if list.status() != StatusCode::OK {
                return Ok(list.map(ReplyBody::whole));
            }
            successors.push((api_version, list.into_body()));
        }
    }

    let mut object =
        if is_missing { document.empty() } else { json::value::parse(response.body()).map_err(bad_reply)? };
    for (removed, successor) in added {
        match document {
            Document::Groups => add_to_groups(&mut object, removed.api_version),
            Document::Group(_) => add_to_group(&mut object, removed.api_version),
            Document::Resources(_) => {
                let list = successors.iter().find(|(api_version, _)| Some(*api_version) == successor);
                let list = list.map(|(_, list)| json::value::parse(list)).transpose().map_err(bad_reply)?;
                add_to_resources(&mut object, removed, list.as_ref());
            }
        }
    }
    Ok(match is_missing {
        true => exchange.reply(StatusCode::OK, &object)?,
        false => exchange.with_object(response, ordered(object.to_string().into()))?,
    })
}
