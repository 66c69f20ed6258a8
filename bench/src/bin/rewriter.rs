//! Times one way of giving a JSON list its links, and prints the bytes read per second.
//!
//! It is a program of its own so that the load generator does not link the product.

use std::hint::black_box;
use std::time::Instant;
use std::{env, fs};

use bytes::BytesMut;
use http::Method;
use serde_json::Value;
use vestibule::internals::{Links, Rewriter, Route, Transform};

/// A full TLS record.
const CHUNK: usize = 16 << 10;

fn main() -> Result<(), lab::Error> {
    let [method, path, seconds, input, output] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: rewriter rewriter|serde_json|memcpy REQUEST_PATH SECONDS INPUT OUTPUT".into());
    };
    let convert = match method.as_str() {
        "rewriter" => splice,
        "serde_json" => parse_and_write,
        "memcpy" => copy,
        _ => return Err(format!("unknown method {method}").into()),
    };
    let (route, seconds, list) = (Route::parse(&Method::GET, &path.parse()?)?, seconds.parse()?, fs::read(input)?);
    let mut out = BytesMut::new();
    convert(&list, &route, &mut out)?;

    let (started, mut passes) = (Instant::now(), 0);
    while started.elapsed().as_secs_f64() < seconds {
        out.clear();
        convert(black_box(&list), &route, black_box(&mut out))?;
        passes += 1;
    }
    println!("{}", (passes * list.len()) as f64 / started.elapsed().as_secs_f64());
    Ok(fs::write(output, out)?)
}

fn splice(list: &[u8], route: &Route, out: &mut BytesMut) -> Result<(), lab::Error> {
    let links = Links::for_route(route).ok_or("the path has no links")?.accepting(None);
    let mut rewriter = Rewriter::json(links);
    list.chunks(CHUNK).try_for_each(|chunk| rewriter.push(chunk, out))?;
    Ok(rewriter.finish(out)?)
}

fn parse_and_write(list: &[u8], route: &Route, out: &mut BytesMut) -> Result<(), lab::Error> {
    let (mut list, path): (Value, _) = (serde_json::from_slice(list)?, route.raw_path());
    list["metadata"]["selfLink"] = path.into();
    for item in list["items"].as_array_mut().ok_or("not a list")? {
        item["metadata"]["selfLink"] = format!("{path}/{}", item["metadata"]["name"].as_str().ok_or("no name")?).into();
    }
    out.extend_from_slice(&serde_json::to_vec(&list)?);
    Ok(())
}

fn copy(list: &[u8], _: &Route, out: &mut BytesMut) -> Result<(), lab::Error> {
    list.chunks(CHUNK).for_each(|chunk| out.extend_from_slice(chunk));
    Ok(())
}
