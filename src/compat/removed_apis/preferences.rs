//! Orders discovery as an old release did. Given only a resource's name, a client takes the first group that has it,
//! and there the preferred version, or else the first.
//!
//! Nothing is taken out, since an old client may be applying a current manifest. So where a release had a resource only
//! in a beta version, as 1.20 had CronJobs, that version is preferred here even if the release's own `v1` was.

use std::ops::RangeInclusive;

use crate::codec::json::node::Node;

/// A group, the releases that ordered it otherwise than today's do, and the versions that go first for them.
///
/// `storage.k8s.io` has no row. No order gives both its StorageClasses in `v1` and its CSIDrivers in `v1beta1`.
const FIRST_VERSIONS: &[(&str, RangeInclusive<u32>, &[&str])] = &[
    ("autoscaling", 0..=22, &["v1", "v2beta1", "v2beta2"]),
    ("autoscaling", 23..=24, &["v2", "v1", "v2beta1", "v2beta2"]),
    ("batch", 0..=20, &["v1beta1"]),
    ("certificates.k8s.io", 0..=18, &["v1beta1"]),
    ("discovery.k8s.io", 0..=20, &["v1beta1"]),
    ("events.k8s.io", 0..=18, &["v1beta1"]),
    ("flowcontrol.apiserver.k8s.io", 20..=22, &["v1beta1"]),
    ("flowcontrol.apiserver.k8s.io", 23..=25, &["v1beta2", "v1beta1"]),
    ("flowcontrol.apiserver.k8s.io", 26..=28, &["v1beta3", "v1beta2"]),
    ("networking.k8s.io", 0..=18, &["v1beta1"]),
    ("node.k8s.io", 0..=19, &["v1beta1"]),
    ("policy", 0..=20, &["v1beta1"]),
];

/// Orders an `APIGroupList`, an `APIGroupDiscoveryList` or an `APIGroup` for a client of Kubernetes 1.`minor`.
pub fn order(document: &[u8], minor: u32) -> Vec<u8> {
    let mut root = Node::Raw(document);
    for list in ["groups", "items"] {
        if let Some(groups) = root.member(list).and_then(Node::elements) {
            place_extensions(groups, minor);
            groups.iter_mut().for_each(|group| order_versions(group, minor));
        }
    }
    order_versions(&mut root, minor);
    root.to_vec()
}

/// `extensions` had the preferred Ingress up to 1.19. The group stays behind `apps` all the same, because here it also
/// has the workloads, which it had lost by then.
fn place_extensions(groups: &mut Vec<Node>, minor: u32) {
    let distance = match minor {
        0..=19 => 0,
        20..=21 => 1,
        _ => return,
    };
    let position = |groups: &[Node], name| groups.iter().position(|group| name_of(group) == name);
    let Some(index) = position(groups, "extensions") else { return };
    let extensions = groups.remove(index);
    let place = position(groups, "networking.k8s.io").map_or(index, |networking| networking + distance);
    groups.insert(place, extensions);
}

fn order_versions(group: &mut Node, minor: u32) {
    let name = name_of(group);
    let row = FIRST_VERSIONS.iter().find(|(group, releases, _)| *group == name && releases.contains(&minor));
    let Some((_, _, first)) = row else { return };
    let Some(versions) = group.member("versions").and_then(Node::elements) else { return };
    versions.sort_by_cached_key(|entry| {
        let version = text_at(entry, "version");
        first.iter().position(|name| version.as_deref() == Some(*name)).unwrap_or(first.len())
    });
    // In the aggregated form, the first is the preferred one.
    if let (Some(entry), Some(preferred)) = (versions.first().cloned(), group.member("preferredVersion")) {
        *preferred = entry;
    }
}

fn name_of(group: &Node) -> String {
    text_at(group, "name").or_else(|| text_at(group, "metadata.name")).unwrap_or_default()
}

/// Looks into a copy, so that `node` stays unparsed.
fn text_at(node: &Node, path: &str) -> Option<String> {
    node.clone().get(path)?.string()
}
