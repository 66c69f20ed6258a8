//! HTTP/1.1, by hyper. A connection has one request at a time, so the two are one holder.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use http::header::CONNECTION;
use http::{HeaderValue, Request};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_util::io::InspectReader;

use super::activity::BusyBody;
use super::chunk::Chunk;
use super::connection::{Connection, REPLY_MEMORY, SEND_BUFFER, Stream, footprint};
use crate::limits::Charge;
use crate::proxy::{ReplyKind, Tunnel};
use crate::sync::lock;
use crate::upstream::{BodyError, BoxError, ClientBody, MOST_HEADERS};

/// Returns the tunnel that the connection has become, if it has.
pub async fn serve(connection: Arc<Connection>, stream: Stream) -> Result<Option<Box<Tunnel>>, BoxError> {
    let (activity, mut buffer) = (connection.activity.clone(), connection.peer.holder.charge(0));
    let (mut head_len, mut requests) = (0, 0);
    // hyper keeps the buffer that it needed for the longest head.
    let io = InspectReader::new(stream, move |bytes| {
        activity.note_bytes();
        if activity.is_idle() {
            if std::mem::replace(&mut requests, activity.requests()) != requests {
                head_len = 0;
            }
            head_len += bytes.len();
            buffer.set(buffer.amount().max(2 * head_len));
        }
    });
    let tunnel = Arc::new(Mutex::new(None));
    let service = service_fn(|request: Request<Incoming>| {
        let (connection, tunnel, busy) = (connection.clone(), tunnel.clone(), connection.activity.begin_request());
        // Boxed, so that a watch does not keep the memory that it took to open it.
        Box::pin(async move {
            let holder = connection.peer.holder.clone();
            let mut charge = holder.charge(footprint(request.headers(), request.uri()));
            let request = request.map(|body| ClientBody::http1(body, &holder));
            let (mut response, kind) = connection.respond(request, &holder).await;
            charge.set(REPLY_MEMORY);

            let is_stream = matches!(kind, ReplyKind::Stream);
            if let ReplyKind::Tunnel(upgraded) = kind {
                *lock(&tunnel) = Some(upgraded);
            } else if connection.is_over_limit
                || connection.server.shutdown.leaving.is_cancelled()
                || holder.is_evicted()
            {
                // HTTP/1.1 has no GOAWAY, and closing an idle connection later could cross the next request.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| ChargedBody { body: busy.sending(body, is_stream), charge }))
        })
    });
    let http = Builder::new()
        .header_read_timeout(None)
        .max_headers(MOST_HEADERS)
        .max_buf_size(connection.hard_header_limit().max(SEND_BUFFER))
        .serve_connection(TokioIo::new(io), service);
    connection.drive(pin!(http.with_upgrades()), |http| http.graceful_shutdown()).await?;
    Ok(lock(&tunnel).take())
}

/// A body whose chunks are charged for as long as hyper has them.
struct ChargedBody {
    body: BusyBody,
    charge: Charge,
}

impl Body for ChargedBody {
    type Data = Chunk;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, BodyError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        frame.map_ok(|frame| frame.map_data(|bytes| Chunk::new(bytes, self.charge.holder())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
