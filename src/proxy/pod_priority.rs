//! `--repair-pod-priority`: one more try for a pod whose `priority` or `preemptionPolicy` admission refused.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, WARNING};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use tracing::info;

use super::{Failure, ReplyBody};
use crate::cluster::Cluster;
use crate::rewrite::{Format, priority};
use crate::route::Route;
use crate::telemetry::log::clip;
use crate::upstream::{ClientBody, OnBehalfOf, Outbound, RequestBody};

/// The apiserver's own limits for a request.
const LARGEST_POD: usize = 3 * 1024 * 1024;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_REFUSAL: usize = 64 * 1024;

const REPAIRED: HeaderValue = HeaderValue::from_static(
    "299 - \"vestibule removed spec.priority and spec.preemptionPolicy, which priority admission refused; \
     the pod takes this cluster's values\"",
);

pub async fn create(
    cluster: &Cluster,
    request: impl FnOnce(RequestBody) -> Outbound,
    mut body: ClientBody,
    who: OnBehalfOf<'_>,
    route: &Route,
) -> Result<Response<ReplyBody>, Failure> {
    let send = async |request| cluster.upstream.send(request, who).await.map(|reply| reply.map(ReplyBody::Relayed));
    let pod = tokio::time::timeout(READ_TIMEOUT, read(&mut body)).await.ok().flatten();
    let pod = pod.ok_or_else(|| Failure::BadRequest("the request's body broke off or took too long".into()))?;
    if pod.len() > LARGEST_POD {
        return Ok(send(request(RequestBody::streaming(pod, body))).await?);
    }
    let first = request(RequestBody::whole(pod.clone()));
    let mut second = first.with_body(RequestBody::whole(Bytes::new()));

    let (head, answer) = send(first).await?.into_parts();
    if head.status != StatusCode::FORBIDDEN {
        return Ok(Response::from_parts(head, answer));
    }
    let answer = answer.gather(LARGEST_REFUSAL).await?;
    let refused_over_priority = match (&answer, head.headers.get(CONTENT_TYPE).and_then(Format::of)) {
        (ReplyBody::Whole(status), Some(format)) => priority::is_priority_refusal(format, status),
        _ => false,
    };
    let format = second.headers.get(CONTENT_TYPE).map_or(Some(Format::Json), Format::of);
    let Some(repaired) = format.filter(|_| refused_over_priority).and_then(|f| priority::without_priority(f, &pod))
    else {
        return Ok(Response::from_parts(head, answer));
    };

    second.headers.insert(CONTENT_LENGTH, repaired.len().into());
    second.body = RequestBody::whole(repaired.into());
    let mut response = send(second).await?;
    response.headers_mut().append(WARNING, REPAIRED);
    cluster.meter.pod_priority_repair();
    info!(
        cluster = cluster.meter.cluster(),
        namespace = route.resource().and_then(|resource| resource.namespace).map(clip),
        code = response.status().as_u16(),
        "retried a pod create without priority and preemptionPolicy"
    );
    Ok(response)
}

/// The whole body, or enough of it to show that it is too large.
async fn read(body: &mut ClientBody) -> Option<Bytes> {
    let mut pod = BytesMut::new();
    while pod.len() <= LARGEST_POD {
        let Some(frame) = body.frame().await else { break };
        pod.extend(frame.ok()?.into_data());
    }
    Some(pod.freeze())
}
