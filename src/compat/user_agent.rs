//! What a user agent proves about its client.

use crate::config::EmulatedVersion;

/// Programs whose version is that of their client-go. Any other program's version says nothing about it.
const COMPONENTS: [&str; 9] = [
    "kubectl",
    "kubelet",
    "kubeadm",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kube-proxy",
    "cloud-controller-manager",
    "k3s",
];

/// A major and a minor number.
type Version = (u32, u32);

/// The first version of fabric8's client with each release's model, from its changelog.
const FABRIC8: [(Version, u32); 20] = [
    ((0, 0), 17),
    ((4, 10), 18),
    ((4, 13), 19),
    ((5, 1), 20),
    ((5, 4), 21),
    ((5, 8), 22),
    ((5, 12), 23),
    ((6, 0), 24),
    ((6, 2), 25),
    ((6, 5), 26),
    ((6, 8), 27),
    ((6, 9), 28),
    ((6, 10), 29),
    ((6, 13), 30),
    ((7, 0), 31),
    ((7, 1), 32),
    ((7, 2), 33),
    ((7, 5), 34),
    ((7, 6), 35),
    ((7, 7), 36),
];
/// The model of a later version is unknown.
const LAST_FABRIC8: Version = (7, 8);

/// The minor number of the client's Kubernetes release, if its user agent proves one. An older release than can be
/// emulated counts as the oldest that can.
pub fn proven_minor(user_agent: &str) -> Option<u32> {
    let provers = [component_minor, java_minor, python_minor, fabric8_minor];
    let minor = provers.iter().find_map(|prove| prove(user_agent))?;
    Some(minor.max(EmulatedVersion::OLDEST_MINOR))
}

/// The release of one of Kubernetes' own programs.
pub fn component_minor(user_agent: &str) -> Option<u32> {
    let version = user_agent.split_once('/')?.1.strip_prefix("v1.")?;
    version.split_once('.')?.0.parse().ok().filter(|_| is_component(user_agent))
}

pub fn is_component(user_agent: &str) -> bool {
    COMPONENTS.contains(&program(user_agent))
}

/// Before it set an agent of its own, Helm had the one that client-go makes of a program's name.
pub fn is_helm(user_agent: &str) -> bool {
    program(user_agent).eq_ignore_ascii_case("helm")
}

/// Helm, or a program that is named after it, such as `helm-controller` or `terraform-provider-helm`.
pub fn may_embed_helm(user_agent: &str) -> bool {
    program(user_agent).to_ascii_lowercase().contains("helm")
}

/// Go's own agent. Helm 3.9 reads and writes a chart's objects with it, and so may any program with types of its own.
pub fn is_unnamed_go(user_agent: &str) -> bool {
    program(user_agent) == "Go-http-client"
}

/// Whether the client is a part of Kubernetes that runs by itself.
pub fn is_control_plane(user_agent: &str) -> bool {
    let program = program(user_agent);
    program != "kubectl" && COMPONENTS.contains(&program)
}

fn program(user_agent: &str) -> &str {
    let file = user_agent.split_once('/').map_or(user_agent, |(file, _)| file);
    file.strip_suffix(".exe").unwrap_or(file)
}

/// The official client often names the version before its own. Where two share a name, the older one's release counts.
/// Before version 10 it says `OpenAPI-Generator/1.0-SNAPSHOT/java` or the like, as any generated client may.
fn java_minor(user_agent: &str) -> Option<u32> {
    let named = match user_agent.strip_prefix("Kubernetes Java Client")? {
        // Version 13.
        "" => return Some(20),
        rest => rest.strip_prefix('/')?,
    };
    match version(named)?.0 {
        10 if named.starts_with("10.0.0") => Some(18),
        major @ (10 | 11 | 13 | 21..=27) => Some(major + 9),
        // Version 18 has the model of version 17.
        18 => Some(25),
        major @ 15..=20 => Some(major + 8),
        _ => None,
    }
}

/// The official client has only its generator's name, so the version must be one that it has had with that generator.
fn python_minor(user_agent: &str) -> Option<u32> {
    let (generator, named) = user_agent.strip_suffix("/python")?.split_once('/')?;
    match (generator, version(named)?.0) {
        ("Swagger-Codegen", major @ 4..=10) | ("OpenAPI-Generator", major @ (11 | 12)) => Some(major + 4),
        ("OpenAPI-Generator", major @ 17..100) => Some(major),
        _ => None,
    }
}

fn fabric8_minor(user_agent: &str) -> Option<u32> {
    let named = version(user_agent.strip_prefix("fabric8-kubernetes-client/")?)?;
    let (_, minor) = FABRIC8.iter().rfind(|(first, _)| *first <= named)?;
    (named <= LAST_FABRIC8).then_some(*minor)
}

fn version(text: &str) -> Option<Version> {
    let mut numbers = text.split(['.', '-', ' ']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_taken_only_from_an_agent_that_proves_it() {
        for (agent, minor) in [
            ("kubectl/v1.20.3 (linux/amd64) kubernetes/01849e7", Some(20)),
            ("kubectl/v1.13.0 (linux/amd64) kubernetes/ddf47ac", Some(17)),
            ("my-operator/v1.25.0 (linux/amd64) kubernetes/$Format", None),
            ("Kubernetes Java Client/10.0.0-SNAPSHOT", Some(18)),
            ("Kubernetes Java Client/10.0.1-SNAPSHOT", Some(19)),
            ("Kubernetes Java Client", Some(20)),
            ("Kubernetes Java Client/13.0.1-SNAPSHOT", Some(22)),
            ("Kubernetes Java Client/20.0.1-legacy-SNAPHOST", Some(28)),
            ("Kubernetes Java Client/21.0.0-SNAPSHOT", Some(30)),
            ("Kubernetes Java Client/99.0.0", None),
            ("OpenAPI-Generator/1.0-SNAPSHOT/java", None),
            ("Swagger-Codegen/7.0.1/python", Some(17)),
            ("OpenAPI-Generator/11.0.0/python", Some(17)),
            ("OpenAPI-Generator/28.1.0/python", Some(28)),
            ("OpenAPI-Generator/1.0.0/python", None),
            ("OpenAPI-Generator/2024.1.0/python", None),
            ("fabric8-kubernetes-client/4.6.1", Some(17)),
            ("fabric8-kubernetes-client/6.7.2", Some(26)),
            ("fabric8-kubernetes-client/6.13-SNAPSHOT", Some(30)),
            ("fabric8-kubernetes-client/99.0.0", None),
        ] {
            assert_eq!(proven_minor(agent), minor, "{agent}");
        }
    }
}
