//! One request on an HTTP/2 connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONTENT_LENGTH, DATE, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use tokio::time::{Sleep, sleep};

use crate::api::headers::content_length;
use crate::api::status::Status;
use crate::limits::{Charge, Holder, Resource};
use crate::proxy::ReplyKind;
use crate::server::activity::{Busy, BusyBody};
use crate::server::chunk::Chunk;
use crate::server::connection::{Connection, REPLY_MEMORY, footprint};
use crate::upstream::ClientBody;

/// A request that is no larger, and not further down in a burst, needs only room in the budget until it is
/// authenticated. Its connection may be shared, so the account that it has until then may not be its caller's.
const ORDINARY_REQUEST: usize = 32 * 1024;
const ORDINARY_BURST: usize = 64;

/// `place` counts the requests that have come together.
pub fn start(
    connection: &Arc<Connection>,
    request: Request<RecvStream>,
    mut responder: SendResponse<Chunk>,
    place: usize,
) {
    let length = content_length(request.headers());
    let head_bytes = footprint(request.headers(), request.uri());
    let bytes = head_bytes + if request.body().is_end_stream() { 0 } else { ClientBody::footprint(length) };
    let budget = &connection.server.budget;
    let holder = budget.holder(connection.peer.holder.account());
    let is_ordinary =
        bytes <= ORDINARY_REQUEST && place <= ORDINARY_BURST && bytes < budget.grantable(Resource::Memory);
    // Refused here, because h2 goes on decoding while a task waits for its first turn.
    if let Some(Err(error)) = (!is_ordinary).then(|| holder.check(Resource::Memory, bytes)) {
        holder.account().note_throttled(Resource::Memory.label(), "refused");
        let status = Status { code: StatusCode::TOO_MANY_REQUESTS, message: format!("vestibule: {error}; try again") };
        // Without its body, which would wait for the client's window.
        let _ = responder.send_response(status.into_response().map(drop), true);
        return;
    }
    let (charge, busy) = (holder.charge(head_bytes), connection.activity.begin_request());
    let request = request.map(|body| ClientBody::http2(body, length, &holder));
    // Boxed, so that a watch does not keep the memory that it took to open it.
    let head = Box::pin(send_head(connection.clone(), request, responder, charge, busy));
    tokio::spawn(async move {
        let mut body = head.await?;
        if let Err(reason) = poll_fn(|cx| body.poll_send(cx)).await {
            body.stream.send_reset(reason);
        }
        Some(())
    });
}

/// None if there is no body to send.
async fn send_head(
    connection: Arc<Connection>,
    request: Request<ClientBody>,
    mut responder: SendResponse<Chunk>,
    mut charge: Charge,
    busy: Busy,
) -> Option<Sending> {
    let (response, kind) = tokio::select! {
        biased;
        reply = connection.respond(request, charge.holder()) => reply,
        _ = poll_fn(|cx| responder.poll_reset(cx)) => return None,
    };
    let (mut head, body) = response.into_parts();
    head.headers.remove(UPGRADE);
    if let Some(length) = body.size_hint().exact().filter(|&length| length > 0) {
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
        unsent: Bytes::new(),
        charge,
        connection: connection.peer.holder.clone(),
        idle_timeout: (!is_stream).then_some(connection.server.limits.idle_timeout),
        stalled: None,
    })
}

struct Sending {
    body: BusyBody,
    stream: SendStream<Chunk>,
    /// What is left of a chunk that the client had no room for.
    unsent: Bytes,
    charge: Charge,
    /// What h2 has been given can only wait for the socket, so it is the connection that holds it.
    connection: Arc<Holder>,
    /// None for a stream, which may stay unread for as long as the budget has room.
    idle_timeout: Option<Duration>,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl Sending {
    /// The error is the reason to reset the stream with.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Reason>> {
        let sent = self.send_while_possible(cx);
        if sent.is_pending() {
            self.charge.set(REPLY_MEMORY + self.unsent.len());
            if self.stream.poll_reset(cx).is_ready() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.charge.holder().poll_evicted(cx));
            return Poll::Ready(Err(Reason::CANCEL));
        }
        sent
    }

    fn send_while_possible(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Reason>> {
        let closed = |_| Reason::CANCEL;
        loop {
            while self.unsent.is_empty() {
                match ready!(Pin::new(&mut self.body).poll_frame(cx)).map(|frame| frame.map(|frame| frame.into_data()))
                {
                    Some(Ok(Ok(chunk))) => self.unsent = chunk,
                    Some(Ok(Err(trailers))) => {
                        return Poll::Ready(
                            self.stream.send_trailers(trailers.into_trailers().unwrap_or_default()).map_err(closed),
                        );
                    }
                    Some(Err(_)) => return Poll::Ready(Err(Reason::INTERNAL_ERROR)),
                    None => {
                        return Poll::Ready(
                            self.stream.send_data(Chunk::new(Bytes::new(), &self.connection), true).map_err(closed),
                        );
                    }
                }
            }
            let room = ready!(self.poll_room(cx))?;
            let piece = self.unsent.split_to(room.min(self.unsent.len()));
            let is_last = self.unsent.is_empty() && self.body.is_end_stream();
            self.stream.send_data(Chunk::new(piece, &self.connection), is_last).map_err(closed)?;
            if is_last {
                return Poll::Ready(Ok(()));
            }
        }
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Reason>> {
        self.stream.reserve_capacity(self.unsent.len());
        loop {
            if let room @ 1.. = self.stream.capacity() {
                self.stalled = None;
                return Poll::Ready(Ok(room));
            }
            match self.stream.poll_capacity(cx) {
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Ready(_) => return Poll::Ready(Err(Reason::CANCEL)),
                Poll::Pending => {
                    let Some(timeout) = self.idle_timeout else { return Poll::Pending };
                    ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(timeout))).as_mut().poll(cx));
                    return Poll::Ready(Err(Reason::CANCEL));
                }
            }
        }
    }
}
