//! The object that a write changes: reads it with whichever permission the caller has, and patches it.

use bytes::Bytes;
use http::{Method, Response, StatusCode};

use super::exchange::{Exchange, JSON, Outcome};
use super::target::{escaped, path_of};
use crate::api::route::Resource;
use crate::codec::json::node::{Entries, Node};
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::status_error::StatusError;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The object, or the upstream's reason for not giving it.
pub type Stored<T = Bytes> = Result<T, Box<Response<Bytes>>>;

pub async fn for_update(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<Stored> {
    match get_or_list(exchange, resource, [JSON, JSON]).await? {
        // The caller may have read the object where it writes it, such as at `status`.
        Err(refusal)
            if refusal.status() == StatusCode::FORBIDDEN && whole(resource).subresource != resource.subresource =>
        {
            let response = exchange.get(path_of(resource)).await?;
            if response.status().is_client_error() { Ok(Err(refusal)) } else { stored(response) }
        }
        stored => Ok(stored),
    }
}

/// The object with nothing but its `metadata`.
pub async fn metadata(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<Stored> {
    get_or_list(exchange, resource, [METADATA, METADATA_LIST]).await
}

/// A controller may have read the object from a list, and have no right to get it.
async fn get_or_list(
    exchange: &Exchange<'_>,
    resource: Resource<'_>,
    [as_object, as_list]: [&'static str; 2],
) -> Outcome<Stored> {
    let response = exchange.get_as(path_of(whole(resource)), as_object).await?;
    let Some(name) = resource.name.filter(|_| response.status() == StatusCode::FORBIDDEN) else {
        return stored(response);
    };
    let collection = path_of(Resource { name: None, subresource: None, ..resource });
    let list =
        exchange.get_as(format!("{collection}?fieldSelector=metadata.name%3D{}", escaped(name)), as_list).await?;
    if !matches!(list.status(), StatusCode::OK | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        return failed(list);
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
    stored(response)
}

/// Another write with the options of the client's own, such as `dryRun`.
pub async fn merge_patch(exchange: &Exchange<'_>, resource: Resource<'_>, patch: String) -> Outcome<Response<Bytes>> {
    let options = exchange.request.path.query().unwrap_or_default().split('&');
    let options: Vec<_> = options.filter(|pair| !pair.starts_with("force=")).collect();
    let path = format!("{}?{}", path_of(resource), options.join("&"));
    exchange.ask(Method::PATCH, path, Some((PatchType::Merge.media_type(), patch.into()))).await
}

/// For a later step that has failed. Its own code would say that nothing was stored, or ask the client to try again.
pub fn in_part(left_out: &str, failure: &Response<Bytes>) -> StatusError {
    let (code, cause) = (failure.status(), cause(failure));
    let message = format!("the object was stored, but {left_out}; the API server answered {code}{cause}");
    StatusError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
}

/// The message of a `Status` after a colon, or nothing.
pub fn cause(failure: &Response<Bytes>) -> String {
    let cause = Node::Raw(failure.body()).remove("message");
    cause.and_then(|cause| cause.string()).map_or(String::new(), |cause| format!(": {cause}"))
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

fn stored(response: Response<Bytes>) -> Outcome<Stored> {
    if response.status() == StatusCode::OK { Ok(Ok(response.into_body())) } else { failed(response) }
}

fn failed(response: Response<Bytes>) -> Outcome<Stored> {
    match response.status() {
        // As the answer to the write, these would say that it may have taken effect.
        status @ (StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT) => {
            Err(StatusError::unanswered(status, "the stored object").into())
        }
        _ => Ok(Err(response.into())),
    }
}
