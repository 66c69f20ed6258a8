//! Ordinary requests and replies, and getting the proxy started.

mod bodies;
mod headers;
mod identities;
mod pool;
mod startup;

use lab::Http;

/// Every pairing of the client's HTTP version and the upstream's.
const VERSIONS: [(Http, Http); 4] =
    [(Http::V1, Http::V1), (Http::V1, Http::V2), (Http::V2, Http::V1), (Http::V2, Http::V2)];
