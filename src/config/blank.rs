//! Settings that must not be blank, as a template leaves them when one of its variables is not set.

/// Left out, each of these trusts more, or sends requests elsewhere. They are spelled as flags are.
const BOUNDS: [&str; 24] = [
    "name",
    "server-names",
    "path-prefix",
    "kubeconfig",
    "context",
    "upstream-url",
    "upstream-server-name",
    "identity",
    "authenticators",
    "service-account-key-file",
    "service-account-issuer",
    "api-audiences",
    "authentication-config",
    "oidc-allow-expression",
    "host-audiences",
    "config",
    "allow-lists-file",
    "discover-vclusters",
    "discovery-kubeconfig",
    "discovery-namespaces",
    "discovery-selector",
    "discovery-host-fallback",
    "discovery-domain",
    "host-authorization",
];
const ALLOW_LISTS: [&str; 3] = ["oidc-allow-groups", "host-allow-users", "host-allow-groups"];

/// What a setting without a value means.
#[derive(Clone, Copy, PartialEq)]
pub enum Blank {
    Missing,
    Error,
    /// Taking the last member out of an allow-list must lock that member out.
    Nobody,
}

impl Blank {
    /// `setting` is spelled as a flag, a key or a variable without its prefix.
    pub fn of(setting: &str) -> Self {
        let setting = setting.replace(['-', '_'], "");
        let is_setting = |flag: &&str| flag.replace('-', "").eq_ignore_ascii_case(&setting);
        if BOUNDS.iter().any(is_setting) {
            Self::Error
        } else if ALLOW_LISTS.iter().any(is_setting) {
            Self::Nobody
        } else {
            Self::Missing
        }
    }
}
