//! Which clients get a repair.

use super::removed_apis::schema;
use super::user_agent::{component_minor, is_component, is_control_plane, is_helm, is_unnamed_go, proven_minor};
use crate::api::identity::Identity;
use crate::config::{ClientRule, LinkMode, LinkPolicy, RemovedApisMode, RemovedApisPolicy};

const FIRST_MINOR_WITHOUT_LINKS: u32 = 20;

impl LinkPolicy {
    /// `always` beats `never`, since a needless link is harmless and a missing one is not.
    pub fn wants_links(&self, user_agent: &str, identity: Option<&Identity>) -> bool {
        let named_in = |rules: &[ClientRule]| rules.iter().any(|rule| rule.matches(user_agent, identity));
        named_in(&self.always)
            || !named_in(&self.never)
                && match self.mode {
                    LinkMode::Auto => !proves_modern(user_agent),
                    LinkMode::Always => true,
                    LinkMode::Never => false,
                }
    }
}

impl RemovedApisPolicy {
    pub fn serves(&self, user_agent: &str, identity: Option<&Identity>) -> bool {
        self.mode == RemovedApisMode::Always
            || self.clients.iter().any(|rule| rule.matches(user_agent, identity))
            || self.emulated_minor(user_agent, identity).is_some()
    }

    /// The release that `--emulated-version` gives a client: that of the first rule that names it, or else that of all.
    pub fn emulated_minor(&self, user_agent: &str, identity: Option<&Identity>) -> Option<u32> {
        let names_client = |rule: &ClientRule| rule.matches(user_agent, identity);
        let named = self.emulated.iter().find(|version| version.rule.as_ref().is_some_and(names_client));
        named.or_else(|| self.emulated.iter().find(|version| version.rule.is_none())).map(|version| version.minor)
    }

    /// The release for the repairs that create rights. What the control plane writes is only ever a copy or a cleanup.
    pub fn rights_minor(&self, user_agent: &str, identity: Option<&Identity>) -> Option<u32> {
        self.emulated_minor(user_agent, identity).filter(|_| !is_control_plane(user_agent))
    }

    /// The minor number of the release that a client is served as. None if it is not served, or its release is unknown.
    pub fn client_minor(&self, user_agent: &str, identity: Option<&Identity>) -> Option<u32> {
        let proven = || proven_minor(user_agent).filter(|_| self.serves(user_agent, identity));
        self.emulated_minor(user_agent, identity).or_else(proven)
    }

    /// The release whose fields alone a client is shown. None if it is shown all: Kubernetes' own programs and Helm
    /// ignore what they don't know, and of a release that is newer than the schema nothing is known. An unnamed Go
    /// program may be Helm, whose patch would miss the removal of a field that it isn't shown.
    pub fn shown_minor(&self, user_agent: &str, identity: Option<&Identity>) -> Option<u32> {
        let minor = self.client_minor(user_agent, identity)?;
        let is_lenient = is_component(user_agent) || is_helm(user_agent) || is_unnamed_go(user_agent);
        (!is_lenient && schema::releases().contains(&minor)).then_some(minor)
    }
}

impl ClientRule {
    pub fn matches(&self, user_agent: &str, identity: Option<&Identity>) -> bool {
        match self {
            Self::Agent(pattern) => glob(pattern, user_agent),
            Self::User(pattern) => identity.is_some_and(|who| glob(pattern, &who.username)),
            Self::Group(pattern) => identity.is_some_and(|who| who.groups.iter().any(|group| glob(pattern, group))),
        }
    }
}

/// Whether a client that gets links may also need them.
pub fn may_read_links(user_agent: &str) -> bool {
    !proves_modern(user_agent) && !is_helm(user_agent)
}

fn proves_modern(user_agent: &str) -> bool {
    component_minor(user_agent).is_some_and(|minor| minor >= FIRST_MINOR_WITHOUT_LINKS)
}

/// Whether all of `text` matches `pattern`, in which `*` stands for anything.
fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubernetes_components_with_a_recent_version_prove_to_be_modern() {
        for (agent, modern) in [
            ("kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1", true),
            ("kubectl.exe/v1.20.0 (windows/amd64) kubernetes/af46c47", true),
            ("kube-scheduler/v1.31.1+k3s1 (linux/amd64) kubernetes/452dbbc/leader-election", true),
            ("kubectl/v1.19.16 (linux/amd64) kubernetes/e37e4ab", false),
            ("kubectl/v0.0.0 (linux/amd64) kubernetes/$Format", false),
            ("my-operator/v1.25.0 (linux/amd64) kubernetes/$Format", false),
            ("Kubernetes Java Client/24.0.0-SNAPSHOT", false),
            ("", false),
        ] {
            assert_eq!(proves_modern(agent), modern, "{agent}");
        }
    }

    #[test]
    fn patterns_match_the_whole_text() {
        for (pattern, text, matches) in [
            ("a", "a", true),
            ("a", "ab", false),
            ("*", "", true),
            ("a*", "ab", true),
            ("a*a", "a", false),
            ("*b*c*", "abxcd", true),
            ("*c*b*", "abxcd", false),
        ] {
            assert_eq!(glob(pattern, text), matches, "{pattern} {text}");
        }
    }
}
