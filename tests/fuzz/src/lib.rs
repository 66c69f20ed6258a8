//! What the fuzz targets share.

use bytes::BytesMut;
use http::Method;
use http::uri::PathAndQuery;
use vestibule::internals::removed_apis::{REMOVED, Translation};
use vestibule::internals::{CodecError, Links, Rewriter, Route, Transform};

const REQUESTS: [(Method, &str); 4] = [
    (Method::GET, "/api/v1/pods"),
    (Method::GET, "/api/v1/pods?watch=1"),
    (Method::GET, "/apis/g/v1/namespaces/a/things/b/scale"),
    (Method::POST, "/api/v1/nodes"),
];

/// A byte chooses a removed resource that has a successor, or its Scale.
pub fn translation(choice: u8) -> Option<Translation> {
    let removed = &REMOVED[usize::from(choice & 0x7f) % REMOVED.len()];
    let subresource = (choice >= 0x80 && removed.kind == "Deployment").then_some("scale");
    Some(Translation::new(removed, removed.successors.first()?, subresource))
}

/// One byte chooses the request, one the size of the chunks, and the rest is the reply.
pub struct Input<'a> {
    pub links: Links,
    pub body: &'a [u8],
    chunk_size: usize,
}

impl Input<'_> {
    pub fn of(data: &[u8]) -> Option<Input<'_>> {
        let [request, chunk_size, ref body @ ..] = *data else { return None };
        let (method, uri) = &REQUESTS[usize::from(request) % REQUESTS.len()];
        let links = Links::for_route(&Route::parse(method, &PathAndQuery::from_static(uri)).unwrap()).unwrap();
        Some(Input { links, body, chunk_size: usize::from(chunk_size) + 1 })
    }

    /// Like [`Self::rewrite_once`], and checks that a second pass changes nothing.
    pub fn rewrite(&self, body: &[u8], rewriter: impl Fn(Links) -> Rewriter) -> Result<Vec<u8>, CodecError> {
        let output = self.rewrite_once(body, &rewriter)?;
        assert_eq!(self.rewrite_once(&output, &rewriter).as_ref(), Ok(&output), "a second pass changes the output");
        Ok(output)
    }

    /// Rewrites `body`, and checks that the chunks don't matter.
    pub fn rewrite_once(&self, body: &[u8], rewriter: impl Fn(Links) -> Rewriter) -> Result<Vec<u8>, CodecError> {
        let run = |chunk_size| {
            let (mut rewriter, mut out) = (rewriter(self.links.clone()), BytesMut::new());
            body.chunks(chunk_size).try_for_each(|chunk| rewriter.push(chunk, &mut out))?;
            rewriter.finish(&mut out).map(|()| out.to_vec())
        };
        let outcome = run(usize::MAX);
        assert_eq!(run(self.chunk_size), outcome, "the outcome depends on the chunks");
        outcome
    }
}
