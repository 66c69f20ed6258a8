//! Who a caller is, and the headers that tell the upstream.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
pub const ANONYMOUS: &str = "system:anonymous";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

/// Far above a user with a thousand groups. The count also keeps a request within what a `HeaderMap` can hold.
const MOST_VALUES: usize = 4096;
const MOST_TEXT: usize = 256 << 10;

const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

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

    /// The namespace and name, if the apiserver would take the user name for a service account's.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        let (namespace, name) = self.username.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
        let valid = namespace.len() <= 63 && is_dns_label(namespace) && is_dns_subdomain(name);
        valid.then_some((namespace, name))
    }

    /// Roughly the bytes that it takes in memory.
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

/// The family of headers that carries an identity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carrier {
    FrontProxy,
    Impersonation,
}

/// An identity as headers. They always name a user, which is what makes it safe to send the proxy's credential.
#[derive(Clone, Debug)]
pub struct IdentityHeaders(HeaderMap);

#[derive(Debug, thiserror::Error)]
pub enum Uncarriable {
    #[error("a name in the identity is empty, has a control character, or has white space at an end")]
    Name,
    #[error("the identity has more than {MOST_VALUES} groups and extras, or more than {} KiB of text", MOST_TEXT >> 10)]
    Size,
}

impl IdentityHeaders {
    pub fn new(identity: &Identity, carrier: Carrier) -> Result<Self, Uncarriable> {
        if identity.value_lengths().count() > MOST_VALUES || identity.value_lengths().sum::<usize>() > MOST_TEXT {
            return Err(Uncarriable::Size);
        }
        let [user, uid, group, extra] = match carrier {
            Carrier::FrontProxy => ["x-remote-user", "x-remote-uid", "x-remote-group", "x-remote-extra-"],
            Carrier::Impersonation => {
                ["impersonate-user", "impersonate-uid", "impersonate-group", "impersonate-extra-"]
            }
        };
        let named = |header, name: &String| match name.as_str() {
            "" => Err(Uncarriable::Name),
            name => Ok((HeaderName::from_static(header), exact_value(name)?)),
        };
        let mut headers = vec![named(user, &identity.username)?];
        if let Some(value) = &identity.uid {
            headers.push(named(uid, value)?);
        }
        // Each impersonated group costs the upstream an authorization, and it adds an account's own by itself.
        let implied = carrier == Carrier::Impersonation
            && identity.as_service_account().is_some_and(|(ns, _)| identity.groups == service_account_groups(ns));
        for name in identity.groups.iter().filter(|_| !implied) {
            headers.push(named(group, name)?);
        }
        for (key, values) in &identity.extra {
            let name = HeaderName::try_from(format!("{extra}{}", escaped_key(key))).map_err(|_| Uncarriable::Name)?;
            for value in values {
                headers.push((name.clone(), exact_value(value)?));
            }
        }
        Ok(Self(headers.into_iter().collect()))
    }

    /// These, and those of `headers` that have other names. Copying the map spares hashing its long names again.
    pub fn beside(&self, headers: &HeaderMap) -> HeaderMap {
        let mut all = self.0.clone();
        for (name, value) in headers.iter().filter(|(name, _)| !self.0.contains_key(*name)) {
            all.append(name, value.clone());
        }
        all
    }
}

/// HTTP trims a value's ends, which would turn ` admin` into `admin`.
fn exact_value(text: &str) -> Result<HeaderValue, Uncarriable> {
    if text.trim() != text || text.chars().any(char::is_control) {
        return Err(Uncarriable::Name);
    }
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| Uncarriable::Name)
}

/// The apiserver lowers a header's name before it unescapes it, so capitals are escaped too.
fn escaped_key(key: &str) -> String {
    let escape = |c: char| match c {
        'A'..='Z' => format!("%{:02x}", c as u32),
        _ => utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED_IN_KEYS).to_string(),
    };
    key.chars().map(escape).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(identity: &Identity, carrier: Carrier) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert("x-remote-user", HeaderValue::from_static("intruder"));
        IdentityHeaders::new(identity, carrier).unwrap().beside(&headers)
    }

    #[test]
    fn an_identity_survives_its_headers() {
        let identity = Identity {
            username: "Zoë O, Jr".into(),
            uid: Some("7".into()),
            groups: vec!["a,b".into(), "c".into()],
            extra: [("example.com/Scope 100%é".into(), vec!["x".into(), String::new()])].into(),
        };
        assert_eq!(Identity::take_impersonated(&mut sent(&identity, Carrier::Impersonation)), Ok(Some(identity)));
    }

    #[test]
    fn an_accounts_groups_are_left_out_only_where_the_upstream_adds_them() {
        let account = Identity::service_account("ns", "app");
        assert!(!sent(&account, Carrier::Impersonation).contains_key("impersonate-group"));
        let front_proxy = sent(&account, Carrier::FrontProxy);
        assert_eq!(front_proxy.get_all("x-remote-group").iter().count(), 3);
        assert_eq!(front_proxy.get_all("x-remote-user").iter().collect::<Vec<_>>(), ["system:serviceaccount:ns:app"]);
        let namesake = Identity { groups: Vec::new(), ..account }.authenticated();
        assert_eq!(sent(&namesake, Carrier::Impersonation)["impersonate-group"], AUTHENTICATED);
    }

    #[test]
    fn an_identity_is_bounded_in_values_and_in_text() {
        let member = |count, length| Identity {
            username: "u".into(),
            groups: vec!["g".repeat(length); count],
            ..Identity::default()
        };
        let repeated_key = Identity { extra: [("k".repeat(1000), vec![String::new(); 1000])].into(), ..member(0, 0) };
        assert!(IdentityHeaders::new(&member(2000, 100), Carrier::FrontProxy).is_ok());
        for identity in [member(40_000, 1), member(1, 300_000), repeated_key] {
            assert!(matches!(IdentityHeaders::new(&identity, Carrier::FrontProxy), Err(Uncarriable::Size)));
        }
    }

    #[test]
    fn names_that_a_header_would_change_are_refused() {
        for name in ["", " admin", "admin\t", "admin\u{a0}", "a\nb", "a\0"] {
            let user = Identity { username: name.into(), ..Identity::default() };
            let member = Identity { username: "u".into(), groups: vec![name.into()], ..Identity::default() };
            assert!(IdentityHeaders::new(&user, Carrier::FrontProxy).is_err(), "{name:?}");
            assert!(IdentityHeaders::new(&member, Carrier::Impersonation).is_err(), "{name:?}");
        }
    }
}
