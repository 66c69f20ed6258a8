//! The two facts that a client may state in a body: the name of what it creates, and that a write is a dry run.

use http::HeaderValue;
use serde::Deserialize;

use crate::api::media::Format;
use crate::api::route::Route;
use crate::codec::protobuf::envelope::Envelope;
use crate::codec::protobuf::wire;

// Field numbers in every object, in ObjectMeta and in DeleteOptions.
const METADATA: u64 = 1;
const NAME: u64 = 1;
const DRY_RUN: u64 = 5;
/// Go's limit. An apiserver ignores the whole of a query that has more.
const MOST_PARAMETERS: usize = 10_000;

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct DeleteOptions {
    #[serde(rename = "dryRun")]
    dry_run: Vec<String>,
}

pub fn name(content_type: Option<&HeaderValue>, body: &[u8]) -> Option<String> {
    match format(content_type)? {
        Format::Json => Some(serde_json::from_slice::<Object>(body).ok()?.metadata.name),
        Format::Protobuf => {
            let [name] = wire::find(body, field(body, METADATA)?.value(), [NAME]).ok()?;
            String::from_utf8(wire::text(body, name).into()).ok()
        }
        Format::Yaml | Format::ProtobufWatch => None,
    }
}

/// A TokenRequest stores nothing, so its dry run gives a token that works.
pub fn is_dry_run_by_query(route: &Route) -> bool {
    let mut pairs = route.uri().query().unwrap_or_default().split('&');
    let is_token_request = route.resource().is_some_and(|resource| resource.subresource == Some("token"));
    !is_token_request && pairs.clone().count() <= MOST_PARAMETERS && pairs.any(|pair| pair == "dryRun=All")
}

/// False in any doubt, so that no real delete passes for a dry run.
pub fn is_dry_run(content_type: Option<&HeaderValue>, options: &[u8]) -> bool {
    match format(content_type) {
        Some(Format::Json) => {
            serde_json::from_slice(options).is_ok_and(|options: DeleteOptions| !options.dry_run.is_empty())
        }
        Some(Format::Protobuf) => field(options, DRY_RUN).is_some(),
        _ => false,
    }
}

fn format(content_type: Option<&HeaderValue>) -> Option<Format> {
    content_type.map_or(Some(Format::Json), Format::of)
}

fn field(body: &[u8], number: u64) -> Option<wire::Field> {
    let object = Envelope::read(body, 0..body.len()).ok()?.raw?;
    let [field] = wire::find(body, object.value(), [number]).ok()?;
    field
}
