//! OpenAPI, with the removed versions. Nothing is cached here: a client's own copy is confirmed by the upstream's tags.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, ETAG};
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, LAST_MODIFIED, RANGE, VARY};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::exchange::{Exchange, Outcome, bad_reply, with_body};
use super::served::{Availability, Served};
use crate::api::media::{Format, MediaType, accepts_gzip};
use crate::body::ReplyBody;
use crate::codec::gzip::{Deflater, Inflater};
use crate::compat::removed_apis::openapi::v2::Extender;
use crate::compat::removed_apis::openapi::{revision, v3};
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::removed_apis::versions::REMOVED;

/// For a URL that names its content's hash.
const IMMUTABLE: &str = "private, immutable, max-age=31536000";

#[derive(Clone, Copy)]
pub enum Document {
    V2,
    V3Index,
    V3(&'static str),
}

impl Document {
    /// `None` for a document to which nothing is ever added.
    pub fn at(path: &str) -> Option<Self> {
        match path.strip_prefix("/openapi/")? {
            "v2" => Some(Self::V2),
            "v3" | "v3/" => Some(Self::V3Index),
            rest => {
                let api_version = rest.strip_prefix("v3/apis/")?;
                REMOVED.iter().find(|row| row.api_version == api_version).map(|row| Self::V3(row.api_version))
            }
        }
    }
}

pub async fn answer(exchange: &mut Exchange<'_>, served: &Served, document: Document, discards: bool) -> Outcome {
    let api_version = match document {
        Document::V2 => return v2(exchange, discards).await,
        Document::V3Index => None,
        Document::V3(api_version) => Some(api_version),
    };
    let listed = exchange.get(v3::ROOT.into()).await?;
    match listed.status() {
        StatusCode::OK => {}
        // The caller may still be allowed to read one of the upstream's own documents.
        StatusCode::FORBIDDEN if api_version.is_some() => return exchange.send().await,
        _ => return Ok(listed.map(ReplyBody::whole)),
    }
    let _room = exchange.room_for(listed.body().len())?;
    let v3 = V3 { index: v3::Index::parse(listed.body()).map_err(bad_reply)?, served, discards };
    match api_version {
        None => v3.index(exchange, listed).await,
        Some(api_version) if v3.adds_to(exchange, api_version).await? => {
            v3.document(exchange, listed, api_version).await
        }
        Some(_) => exchange.send().await,
    }
}

/// The tag is the upstream's with a suffix, so the upstream can tell whether a client's copy is still right.
async fn v2(exchange: &mut Exchange<'_>, discards: bool) -> Outcome {
    let headers = &mut exchange.request.headers;
    // The upstream has one tag for JSON and protobuf.
    let suffix = format!("-{}\"", revision(headers.get_all(ACCEPT).iter().map(HeaderValue::as_bytes), discards));
    let known = known_tags(headers).find_map(|tag| format!("{}\"", tag.strip_suffix(&suffix)?).try_into().ok());
    let encoding = accepts_gzip(headers).then(|| HeaderValue::from_static("gzip"));
    for about_another_document in [IF_NONE_MATCH, IF_MODIFIED_SINCE, IF_RANGE, RANGE, ACCEPT_ENCODING] {
        headers.remove(about_another_document);
    }
    headers.extend(known.map(|tag: HeaderValue| (IF_NONE_MATCH, tag)));
    headers.extend(encoding.map(|encoding| (ACCEPT_ENCODING, encoding)));

    let response = exchange.send().await?;
    if !matches!(response.status(), StatusCode::OK | StatusCode::NOT_MODIFIED) {
        return Ok(response);
    }
    let (mut head, mut body) = response.into_parts();
    let tag = head.headers.get(ETAG).and_then(|tag| Some(format!("{}{suffix}", tag.to_str().ok()?.strip_suffix('"')?)));
    set_tag(&mut head.headers, tag);
    if head.status == StatusCode::OK {
        let (consumer, is_compressed) = (exchange.call.consumer, head.headers.contains_key(CONTENT_ENCODING));
        if is_compressed {
            body = body.transformed(Inflater::default(), consumer);
        }
        body = body.transformed(Extender::new(discards), consumer);
        if is_compressed {
            body = body.transformed(Deflater::default(), consumer);
        }
        body = body.batched(consumer);
    }
    Ok(Response::from_parts(head, body))
}

struct V3<'a> {
    index: v3::Index,
    served: &'a Served,
    discards: bool,
}

impl V3<'_> {
    async fn adds_to(&self, exchange: &Exchange<'_>, api_version: &'static str) -> Outcome<bool> {
        if !self.index.has(api_version) {
            return Ok(!self.index.sources(api_version).is_empty());
        }
        // Only discovery tells whether the upstream has all of a version.
        for row in REMOVED.iter().filter(|row| row.api_version == api_version) {
            match self.served.availability(exchange, row).await? {
                Availability::InSuccessor(_) => return Ok(true),
                Availability::Discontinued if self.discards => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }

    async fn index(&self, exchange: &Exchange<'_>, mut listed: Response<Bytes>) -> Outcome {
        let mut hashes: Vec<(&str, String)> = Vec::new();
        for api_version in REMOVED.iter().map(|row| row.api_version) {
            if hashes.iter().all(|(known, _)| *known != api_version) && self.adds_to(exchange, api_version).await? {
                hashes.push((api_version, self.index.hash(api_version, self.discards)));
            }
        }
        let body = exchange.charged(v3::add_to_index(listed.body(), &hashes).map_err(bad_reply)?);
        set_tag(listed.headers_mut(), None);
        Ok(with_body(listed, Format::Json, ReplyBody::whole(body)))
    }

    /// The reply has the other headers of `listed`, the upstream's index.
    async fn document(&self, exchange: &Exchange<'_>, listed: Response<Bytes>, api_version: &'static str) -> Outcome {
        if !accepts_json(&exchange.request.headers) {
            let message = format!("OpenAPI v3 of {api_version} is served only in JSON; accept application/json");
            return Err(StatusError::new(StatusCode::NOT_ACCEPTABLE, message).into());
        }
        let hash = self.index.hash(api_version, self.discards);
        if known_tags(&exchange.request.headers).any(|tag| tag.trim_start_matches("W/").trim_matches('"') == hash) {
            let mut response = listed.map(|_| ReplyBody::default());
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            set_tag(response.headers_mut(), Some(format!("\"{hash}\"")));
            return Ok(response);
        }

        let (mut sources, mut tags, mut room) = (Vec::new(), Vec::new(), Vec::new());
        for source in self.index.sources(api_version) {
            let response = exchange.get(format!("{}/apis/{source}", v3::ROOT)).await?;
            if response.status() != StatusCode::OK {
                return Ok(response.map(ReplyBody::whole));
            }
            room.push(exchange.room_for(response.body().len())?);
            tags.push(
                response.headers().get(ETAG).and_then(|tag| Some(tag.to_str().ok()?.trim_matches('"').to_owned())),
            );
            sources.push(response.into_body());
        }
        let body = exchange.charged(v3::document(api_version, &sources, self.discards).map_err(bad_reply)?);
        let mut response = with_body(listed, Format::Json, ReplyBody::whole(body));

        // The hash is that of what was read, which may be newer than the index.
        let tags: Option<Vec<_>> = tags.iter().map(|tag| tag.as_deref().map(str::as_bytes)).collect();
        let hash = tags.map(|tags| revision(tags, self.discards));
        let headers = response.headers_mut();
        if hash.is_some() && hash.as_deref() == exchange.parameter("hash") {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static(IMMUTABLE));
        }
        headers.append(VARY, HeaderValue::from_static("Accept"));
        set_tag(headers, hash.map(|hash| format!("\"{hash}\"")));
        Ok(response)
    }
}

fn accepts_json(headers: &HeaderMap) -> bool {
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).filter(|accept| !accept.is_empty());
    let mut clauses = accept.unwrap_or("*/*").split(',').map(MediaType);
    clauses
        .any(|clause| clause.weight() > 0.0 && matches!(clause.essence(), "application/json" | "application/*" | "*/*"))
}

fn known_tags(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(IF_NONE_MATCH).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// Replaces all by which a client could take the upstream's document for this one.
fn set_tag(headers: &mut HeaderMap, tag: Option<String>) {
    for stale in [ETAG, LAST_MODIFIED, ACCEPT_RANGES, CONTENT_LENGTH] {
        headers.remove(stale);
    }
    headers.extend(tag.and_then(|tag| HeaderValue::try_from(tag).ok()).map(|tag| (ETAG, tag)));
}
