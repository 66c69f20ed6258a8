//! The replay's HTTP/1.1.

use std::io::Write as _;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use httparse::Status;
use lab::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::upgrades::{Direction, WEBSOCKET_ACCEPT, websocket_message};
use super::{Body, Reply, State, Stream, Subscription};

pub async fn serve(mut stream: Stream, state: &State) -> Result<(), Error> {
    let (mut input, mut out) = (Vec::with_capacity(4096), Vec::new());
    while stream.read_buf(&mut input).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut request = httparse::Request::new(&mut headers);
        let Status::Complete(used) = request.parse(&input)? else { continue };
        let target = request.path.ok_or("no path")?;
        let header = |name: &str| request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        if let Some(protocol) = header("upgrade") {
            return Box::pin(serve_upgrade(stream, str::from_utf8(protocol.value)?, target, state)).await;
        }
        let mut object = Vec::new();
        if let Some(length) = header("content-length") {
            object.resize(str::from_utf8(length.value)?.parse()?, 0);
            AsyncReadExt::chain(&input[used..], &mut stream).read_exact(&mut object).await?;
        }
        let Reply { status, headers, body } =
            if request.method == Some("PUT") { state.answer_write(object.into()) } else { state.answer(target) };
        // No contender sends a request before it has the last reply.
        input.clear();

        let chunked = !headers.contains_key(CONTENT_LENGTH);
        write!(out, "HTTP/1.1 {status}\r\n")?;
        for (name, value) in &headers {
            [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]
                .iter()
                .for_each(|part| out.extend_from_slice(part));
        }
        out.extend_from_slice(if chunked { b"Transfer-Encoding: chunked\r\n\r\n" } else { b"\r\n" });
        match body {
            Body::Frames(frames) => write_frames(&mut stream, &mut out, &frames, chunked).await?,
            Body::Events(events) => return write_events(stream, out, events, true).await,
            Body::Silence(_) => return Err("vestibule watches over HTTP/2".into()),
        }
        if chunked {
            out.extend_from_slice(b"0\r\n\r\n");
            write_record(&mut stream, &mut out).await?;
        }
    }
    Ok(())
}

async fn serve_upgrade(mut stream: Stream, protocol: &str, target: &str, state: &State) -> Result<(), Error> {
    let mut out = Vec::new();
    write!(out, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n")?;
    if let Some(direction) = Direction::ALL.into_iter().find(|direction| direction.path() == target) {
        out.extend_from_slice(b"\r\n");
        write_record(&mut stream, &mut out).await?;
        return direction.serve(stream).await;
    }
    let Body::Events(mut events) = state.answer(target).body else { return Err("not a watch".into()) };
    events.event = [websocket_message(&events.event)].into();
    write!(out, "Sec-WebSocket-Accept: {WEBSOCKET_ACCEPT}\r\n\r\n")?;
    write_events(stream, out, events, false).await
}

async fn write_events(
    mut stream: Stream,
    mut out: Vec<u8>,
    mut events: Subscription,
    chunked: bool,
) -> Result<(), Error> {
    write_record(&mut stream, &mut out).await?;
    loop {
        tokio::select! {
            frames = events.next() => write_frames(&mut stream, &mut out, &frames, chunked).await?,
            _ = stream.read_u8() => return Ok(()),
        }
    }
}

async fn write_frames(stream: &mut Stream, out: &mut Vec<u8>, frames: &[Bytes], chunked: bool) -> Result<(), Error> {
    for frame in frames {
        if chunked {
            write!(out, "{:x}\r\n", frame.len())?;
        }
        out.extend_from_slice(frame);
        out.extend_from_slice(if chunked { b"\r\n" } else { b"" });
        write_record(stream, out).await?;
    }
    Ok(())
}

async fn write_record(stream: &mut Stream, out: &mut Vec<u8>) -> Result<(), Error> {
    stream.write_all(out).await?;
    out.clear();
    Ok(stream.flush().await?)
}
