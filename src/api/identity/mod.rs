//! Who a caller is.

mod headers;

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;

pub use self::headers::{Carrier, IdentityHeaders, LeftOut};

pub const IMPERSONATE_USER: HeaderName = HeaderName::from_static("impersonate-user");
pub const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
pub const ANONYMOUS: &str = "system:anonymous";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";
/// Begins the groups that stand for a role from the host. No credential may bring one.
pub const ROLE_GROUP_PREFIX: &str = "system:vestibule:";
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Identity {
    pub username: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Identity {
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self {
            username: format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"),
            groups: service_account_groups(namespace).into(),
            ..Self::default()
        }
    }

    /// Adds `system:authenticated` where the apiserver would.
    pub fn authenticated(mut self) -> Self {
        if self.username != ANONYMOUS && !self.groups.iter().any(|g| g == AUTHENTICATED || g == UNAUTHENTICATED) {
            self.groups.push(AUTHENTICATED.into());
        }
        self
    }

    /// Adds the groups that the apiserver gives to one who is impersonated.
    pub fn impersonated(mut self) -> Self {
        if let (Some((namespace, _)), true) = (self.as_service_account(), self.groups.is_empty()) {
            self.groups = service_account_groups(namespace).into();
        }
        if self.username == ANONYMOUS && !self.groups.iter().any(|group| group == UNAUTHENTICATED) {
            self.groups.push(UNAUTHENTICATED.into());
        }
        self.authenticated()
    }

    /// The namespace and name, if the apiserver would take the user name for a service account's.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        let (namespace, name) = self.username.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
        let valid = namespace.len() <= 63 && is_dns_label(namespace) && is_dns_subdomain(name);
        valid.then_some((namespace, name))
    }

    /// Roughly the bytes that the identity takes in memory.
    pub fn size(&self) -> usize {
        const PER_VALUE: usize = 64;
        self.value_lengths().map(|length| length + PER_VALUE).sum()
    }

    /// One for each header. An extra's key is repeated with each of its values, and counts even without one.
    fn value_lengths(&self) -> impl Iterator<Item = usize> {
        let names = [&self.username].into_iter().chain(&self.uid).chain(&self.groups).map(String::len);
        names.chain(self.extra.iter().flat_map(|(key, values)| {
            values.iter().map(String::len).chain(values.is_empty().then_some(0)).map(|length| key.len() + length)
        }))
    }

    /// Removes every `Impersonate-*` header, and returns the identity they ask for.
    pub fn take_impersonated(headers: &mut HeaderMap) -> Result<Option<Self>, BadImpersonation> {
        let names: Vec<_> = headers.keys().filter(|name| name.as_str().starts_with("impersonate-")).cloned().collect();
        let mut asked = Self::default();
        for name in names {
            let values = headers.get_all(&name).iter().map(|value| String::from_utf8(value.as_bytes().into()));
            let values: Vec<_> = values.collect::<Result<_, _>>().map_err(|_| BadImpersonation::NotText)?;
            match name.as_str() {
                "impersonate-user" => asked.username = values.into_iter().next().unwrap_or_default(),
                "impersonate-uid" => asked.uid = values.into_iter().next().filter(|uid| !uid.is_empty()),
                "impersonate-group" => asked.groups = values,
                other => {
                    if let Some(key) = other.strip_prefix("impersonate-extra-") {
                        let key = percent_decode_str(key).decode_utf8().map_err(|_| BadImpersonation::NotText)?;
                        asked.extra.entry(key.into()).or_default().extend(values);
                    }
                }
            }
            headers.remove(name);
        }
        match asked {
            nobody if nobody == Self::default() => Ok(None),
            nameless if nameless.username.is_empty() => Err(BadImpersonation::NoUser),
            somebody => Ok(Some(somebody)),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadImpersonation {
    #[error("a group, uid or extra is impersonated without a user; add Impersonate-User (kubectl --as)")]
    NoUser,
    #[error("an Impersonate-* header is not UTF-8")]
    NotText,
}

fn service_account_groups(namespace: &str) -> [String; 3] {
    ["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}"), AUTHENTICATED.into()]
}

pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

fn is_dns_label(label: &str) -> bool {
    !label.is_empty()
        && !label.starts_with('-')
        && !label.ends_with('-')
        && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
