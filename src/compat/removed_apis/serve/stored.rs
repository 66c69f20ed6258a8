//! Reads the object that a write changes, with whichever permission the caller has.

use bytes::Bytes;
use http::{Method, Response, StatusCode};

use super::exchange::{Exchange, Outcome};
use super::target::{escaped, path_of};
use crate::api::route::Resource;
use crate::codec::json::node::{Entries, Node};
use crate::compat::removed_apis::patch::PatchType;

/// The object, or the upstream's reason for not giving it.
pub type Stored<T = Bytes> = Result<T, Box<Response<Bytes>>>;

/// A controller may have read the object from a list, and have no right to get it.
pub async fn for_update(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<Stored> {
    let response = exchange.get(path_of(whole(resource))).await?;
    let Some(name) = resource.name.filter(|_| response.status() == StatusCode::FORBIDDEN) else {
        return Ok(stored(response));
    };
    let collection = path_of(Resource { name: None, subresource: None, ..resource });
    let list = exchange.get(format!("{collection}?fieldSelector=metadata.name%3D{}", escaped(name))).await?;
    if !matches!(list.status(), StatusCode::OK | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        return Ok(Err(list.into()));
    }
    let item = match Node::Raw(list.body()).remove("items") {
        Some(Node::Raw(items)) => Entries::of_array(items).and_then(|mut items| items.next()?.ok()),
        _ => None,
    };
    Ok(item.map(|(_, item)| list.body().slice_ref(item)).ok_or_else(|| response.into()))
}

/// An empty patch in a dry run shows the object to a caller that may only patch it.
pub async fn for_patch(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<Stored> {
    let mut response = exchange.get(path_of(whole(resource))).await?;
    if response.status() == StatusCode::FORBIDDEN {
        let nothing = (PatchType::Merge.media_type(), b"{}".into());
        response = exchange.ask(Method::PATCH, path_of(resource) + "?dryRun=All", Some(nothing)).await?;
    }
    Ok(stored(response))
}

/// For a write that can do without the object if there is none, or the caller has never seen it.
pub fn if_readable(stored: Stored) -> Stored<Option<Bytes>> {
    match stored {
        Err(response) if matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => Ok(None),
        stored => stored.map(Some),
    }
}

/// Every subresource that can be updated shows the whole object, except for `scale`.
fn whole(resource: Resource) -> Resource {
    Resource { subresource: resource.subresource.filter(|name| *name == "scale"), ..resource }
}

fn stored(response: Response<Bytes>) -> Stored {
    if response.status() == StatusCode::OK { Ok(response.into_body()) } else { Err(response.into()) }
}
