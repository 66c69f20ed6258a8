//! Legacy clients see exactly what an old apiserver sent.

mod encodings;
mod fixtures;
mod limits;
mod policy;
mod reads;
mod twins;
mod watches;
mod writes;

const JSON: &str = "application/json";
const PRETTY: &str = "application/json;pretty=1";
const YAML: &str = "application/yaml";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// An `Accept` header that asks for a Table or for partial metadata.
fn converted(format: &str, kind: &str) -> String {
    format!("{format};as={kind};g=meta.k8s.io;v=v1")
}

/// How many links there are in a body of any format that start with `prefix`.
fn count_links(body: &[u8], prefix: &str) -> usize {
    memchr::memmem::find_iter(body, prefix).count()
}
