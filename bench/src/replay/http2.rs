//! The replay's HTTP/2.

use std::future::poll_fn;
use std::sync::Arc;

use bench::STREAMS_PER_CONNECTION;
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::header::CONTENT_TYPE;
use http::{Method, Response};
use lab::Error;

use super::review::{self, REVIEWS};
use super::{Body, Reply, State, Stream, Subscription};

/// kube-apiserver's, for what a client sends on one stream.
const STREAM_WINDOW: u32 = 256 << 10;

pub async fn serve(stream: Stream, state: Arc<State>) -> Result<(), Error> {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION)
        .handshake(stream)
        .await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        match request.uri().path_and_query().ok_or("no path")?.as_str() {
            target if target.starts_with(REVIEWS) => {
                state.routes().calls.other += 1;
                tokio::spawn(send_review(request.into_body(), respond));
            }
            _ if request.method() == Method::PUT => {
                drop(tokio::spawn(send_written(request.into_body(), respond, state.clone())))
            }
            target => send_reply(state.answer(target), respond),
        }
    }
    Ok(())
}

fn send_reply(Reply { status, headers, body }: Reply, mut respond: SendResponse<Bytes>) {
    let mut head = Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (status, headers);
    let Ok(mut stream) = respond.send_response(head, false) else { return };
    match body {
        Body::Frames(frames) => drop(send_frames(&mut stream, &frames, true)),
        Body::Events(events) => drop(tokio::spawn(send_events(stream, events))),
        Body::Silence(duration) => drop(tokio::spawn(async move {
            tokio::time::sleep(duration).await;
            send_frames(&mut stream, &[], true)
        })),
    }
}

async fn send_review(request: RecvStream, mut respond: SendResponse<Bytes>) -> Result<(), Error> {
    let answer = review::answer(serde_json::from_slice(&receive(request).await?)?).to_string();
    let head = Response::builder().status(201).header(CONTENT_TYPE, "application/json").body(())?;
    Ok(respond.send_response(head, false)?.send_data(answer.into(), true)?)
}

async fn send_written(request: RecvStream, respond: SendResponse<Bytes>, state: Arc<State>) -> Result<(), Error> {
    send_reply(state.answer_write(receive(request).await?), respond);
    Ok(())
}

async fn receive(mut request: RecvStream) -> Result<Bytes, h2::Error> {
    let mut body = Vec::new();
    while let Some(data) = request.data().await.transpose()? {
        request.flow_control().release_capacity(data.len())?;
        body.extend_from_slice(&data);
    }
    Ok(body.into())
}

fn send_frames(stream: &mut SendStream<Bytes>, frames: &[Bytes], ends: bool) -> Result<(), h2::Error> {
    let empty = Bytes::new();
    let (last, others) = frames.split_last().unwrap_or((&empty, &[]));
    others.iter().try_for_each(|frame| stream.send_data(frame.clone(), false))?;
    stream.send_data(last.clone(), ends)
}

async fn send_events(mut stream: SendStream<Bytes>, mut events: Subscription) -> Result<(), h2::Error> {
    loop {
        tokio::select! {
            frames = events.next() => send_frames(&mut stream, &frames, false)?,
            _ = poll_fn(|cx| stream.poll_reset(cx)) => return Ok(()),
        }
    }
}
