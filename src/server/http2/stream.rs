//! One request on an HTTP/2 connection.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::SystemTime;

use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::header::{CONTENT_LENGTH, DATE, EXPECT, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode};

use super::Piece;
use super::send_queue::SendQueue;
use super::sending::Sending;
use crate::api::headers::content_length;
use crate::api::status::Status;
use crate::body::RequestBody;
use crate::limits::{Charge, Resource};
use crate::proxy::ReplyKind;
use crate::server::activity::Busy;
use crate::server::connection::{Connection, REPLY_MEMORY, footprint};

/// A request that is no larger, and not further down in a burst, needs only room in the budget until it is
/// authenticated. Its connection may be shared, so the account that it has until then may not be its caller's.
const ORDINARY_REQUEST: usize = 32 * 1024;
const ORDINARY_BURST: usize = 64;

/// `place` counts the requests that have come together.
pub fn start(
    connection: &Arc<Connection>,
    request: Request<RecvStream>,
    mut responder: SendResponse<Piece>,
    queue: SendQueue,
    place: usize,
) {
    let (bytes, budget) = (footprint(request.headers(), request.uri()), &connection.server.budget);
    let consumer = connection.peer.consumer.for_stream();
    let is_ordinary =
        bytes <= ORDINARY_REQUEST && place <= ORDINARY_BURST && bytes < budget.grantable(Resource::Memory);
    // Refused here, because h2 goes on decoding while a task waits for its first poll.
    if let Some(Err(error)) = (!is_ordinary).then(|| consumer.check(Resource::Memory, bytes)) {
        consumer.account().note_throttled(Resource::Memory.label(), "refused");
        let status = Status { code: StatusCode::TOO_MANY_REQUESTS, message: format!("vestibule: {error}; try again") };
        let response = connection.server.proxy.turn_away(&connection.peer, &request, status);
        // Without its body, which would wait for the client's window.
        let _ = responder.send_response(response.map(drop), true);
        return;
    }
    let expects_continue = |expected: &HeaderValue| expected.as_bytes().eq_ignore_ascii_case(b"100-continue");
    if !request.body().is_end_stream() && request.headers().get(EXPECT).is_some_and(expects_continue) {
        let mut go_ahead = Response::new(());
        *go_ahead.status_mut() = StatusCode::CONTINUE;
        let _ = responder.send_informational(go_ahead);
    }
    let (charge, busy) = (consumer.charge(bytes), connection.activity.begin_request());
    let length = content_length(request.headers());
    let request = request.map(|body| RequestBody::http2(body, length, &consumer));
    // Boxed, so that a watch does not keep the memory that it took to open it.
    let head = Box::pin(send_head(connection.clone(), request, responder, queue, charge, busy));
    tokio::spawn(async move {
        if let Some(mut body) = head.await {
            poll_fn(|cx| body.poll_send(cx)).await;
        }
    });
}

/// None if there is no body to send.
async fn send_head(
    connection: Arc<Connection>,
    request: Request<RequestBody>,
    mut responder: SendResponse<Piece>,
    queue: SendQueue,
    mut charge: Charge,
    busy: Busy,
) -> Option<Sending> {
    let (response, kind) = tokio::select! {
        biased;
        reply = connection.respond(request, charge.consumer()) => reply,
        _ = poll_fn(|cx| responder.poll_reset(cx)) => return None,
    };
    let (mut head, body) = response.into_parts();
    head.headers.remove(UPGRADE);
    if let Some(length @ 1..) = body.as_whole().map(|whole| whole.len()) {
        head.headers.entry(CONTENT_LENGTH).or_insert_with(|| length.into());
    }
    if !head.headers.contains_key(DATE) {
        head.headers.extend(HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now())).map(|now| (DATE, now)));
    }
    let Ok(stream) = responder.send_response(Response::from_parts(head, ()), body.is_end_stream()) else {
        responder.send_reset(Reason::INTERNAL_ERROR);
        return None;
    };
    let is_stream = matches!(kind, ReplyKind::Stream);
    charge.set(REPLY_MEMORY);
    (!body.is_end_stream()).then(|| Sending {
        body: busy.sending(body, is_stream),
        stream,
        queue,
        charge,
        idle_timeout: (!is_stream).then_some(connection.server.limits.idle_timeout),
        stalled: None,
    })
}
