//! One line of the log. It is spelled by hand, since serde would take more than an event may cost.

use std::borrow::Cow;
use std::io::Write;
use std::net::IpAddr;
use std::time::SystemTime;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::json::{self, string};
use super::stamps::timestamp;
use crate::api::credentials::redact;
use crate::api::identity::Identity;
use crate::api::route::{Resource, Route, Verb};
use crate::api::status::{self, Status};
use crate::telemetry::log::clip;

/// What all stages of a request have in common.
pub struct Facts<'a> {
    pub id: &'a [u8],
    pub received: SystemTime,
    pub method: &'a Method,
    pub uri: &'a str,
    pub route: Option<&'a Route>,
    pub cluster: Option<&'a str>,
    /// From [`user_info`].
    pub user: &'a [u8],
    pub impersonated: Option<&'a Identity>,
    pub client: IpAddr,
    pub peer: IpAddr,
    pub user_agent: &'a str,
    /// Of what is created.
    pub name: Option<&'a str>,
    pub is_dry_run: bool,
    /// The request's own, in case it repeats that elsewhere.
    pub token: Option<&'a str>,
    /// Whether long text is cut short.
    pub is_clipped: bool,
}

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    RequestReceived,
    ResponseStarted(StatusCode),
    ResponseComplete(StatusCode),
    /// A `ResponseComplete` with the proxy's own answer.
    Refused(&'a Status),
}

impl Facts<'_> {
    /// Begins a line, which a [`Stage`] ends.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":""#);
        out.extend_from_slice(self.id);
        out.push(b'"');
        self.member(out, "requestURI", &json::without_secret_parameters(self.uri));
        let resource = self.route.and_then(Route::resource);
        out.extend_from_slice(br#","verb":"#);
        string(out, clip(&self.verb(resource.is_some())));
        out.extend_from_slice(br#","user":"#);
        out.extend_from_slice(self.user);
        if let Some(impersonated) = self.impersonated {
            out.extend_from_slice(br#","impersonatedUser":"#);
            out.extend_from_slice(&user_info(impersonated));
        }
        // Writing to a Vec does not fail.
        let _ = match self.client == self.peer {
            true => write!(out, r#","sourceIPs":["{}"]"#, self.client),
            false => write!(out, r#","sourceIPs":["{}","{}"]"#, self.client, self.peer),
        };
        self.member(out, "userAgent", self.user_agent);
        if let Some(resource) = resource {
            self.write_object(out, resource);
        }
        if let Some(cluster) = self.cluster {
            out.extend_from_slice(br#","annotations":{"vestibule/cluster":"#);
            string(out, cluster);
            if self.is_dry_run {
                out.extend_from_slice(br#","vestibule/dry-run":"true""#);
            }
            out.push(b'}');
        }
        out.extend_from_slice(br#","requestReceivedTimestamp":""#);
        out.extend_from_slice(&timestamp(self.received));
        out.push(b'"');
    }

    fn verb(&self, is_resource: bool) -> Cow<'static, str> {
        match self.route.filter(|_| is_resource).map(Route::verb) {
            Some(Verb::Other) => "".into(),
            Some(verb) => verb.as_str().into(),
            None => self.method.as_str().to_ascii_lowercase().into(),
        }
    }

    fn write_object(&self, out: &mut Vec<u8>, resource: Resource) {
        let selects =
            self.route.is_some_and(|route| matches!(route.verb(), Verb::List | Verb::Watch | Verb::DeleteCollection));
        let selected = if selects { selected_name(self.uri) } else { None };
        out.extend_from_slice(br#","objectRef":{"resource":"#);
        self.text(out, resource.plural);
        self.member(out, "namespace", resource.namespace.unwrap_or_default());
        self.member(out, "name", resource.name.or(self.name).or(selected.as_deref()).unwrap_or_default());
        self.member(out, "apiGroup", resource.group);
        self.member(out, "apiVersion", resource.version);
        self.member(out, "subresource", resource.subresource.unwrap_or_default());
        out.push(b'}');
    }

    /// Nothing for an empty value, as in Go.
    fn member(&self, out: &mut Vec<u8>, name: &str, value: &str) {
        if !value.is_empty() {
            key(out, name);
            self.text(out, value);
        }
    }

    fn text(&self, out: &mut Vec<u8>, text: &str) {
        let text = match self.token.filter(|token| text.contains(token)) {
            Some(token) => Cow::from(redact(text, token.as_bytes())),
            None => text.into(),
        };
        string(out, if self.is_clipped { clip(&text) } else { &text });
    }
}

impl Stage<'_> {
    pub fn write(self, out: &mut Vec<u8>) {
        let (stage, code) = match self {
            Self::RequestReceived => ("RequestReceived", None),
            Self::ResponseStarted(code) => ("ResponseStarted", Some(code)),
            Self::ResponseComplete(code) => ("ResponseComplete", Some(code)),
            Self::Refused(status) => ("ResponseComplete", Some(status.code)),
        };
        key(out, "stage");
        string(out, stage);
        if let Some(code) = code {
            out.extend_from_slice(br#","responseStatus":{"metadata":{}"#);
            if code.as_u16() >= 400 {
                out.extend_from_slice(br#","status":"Failure""#);
            }
            if let Self::Refused(status) = self {
                key(out, "message");
                string(out, clip(&status.message));
                key(out, "reason");
                string(out, status::reason(code));
            }
            key(out, "code");
            out.extend_from_slice(code.as_str().as_bytes());
            out.push(b'}');
        }
        out.extend_from_slice(br#","stageTimestamp":""#);
        out.extend_from_slice(&timestamp(SystemTime::now()));
        out.extend_from_slice(b"\"}\n");
    }
}

pub fn user_info(identity: &Identity) -> Box<[u8]> {
    let mut out = br#"{"username":"#.to_vec();
    string(&mut out, &identity.username);
    if let Some(uid) = &identity.uid {
        key(&mut out, "uid");
        string(&mut out, uid);
    }
    if !identity.groups.is_empty() {
        key(&mut out, "groups");
        strings(&mut out, &identity.groups);
    }
    if !identity.extra.is_empty() {
        key(&mut out, "extra");
        for (index, (name, values)) in identity.extra.iter().enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            string(&mut out, name);
            out.push(b':');
            strings(&mut out, values);
        }
        out.push(b'}');
    }
    out.push(b'}');
    out.into()
}

/// Of any member but an object's first.
fn key(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
}

fn strings(out: &mut Vec<u8>, values: &[String]) {
    out.push(b'[');
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        string(out, value);
    }
    out.push(b']');
}

/// The one name that a field selector asks for, as that of `kubectl get --watch NAME` does.
fn selected_name(uri: &str) -> Option<String> {
    let selector = uri.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix("fieldSelector="))?;
    let selector = percent_decode_str(selector).decode_utf8().ok().filter(|selector| !selector.contains('\\'))?;
    let name = selector.split(',').find_map(|term| term.strip_prefix("metadata.name="))?;
    Some(name.strip_prefix('=').unwrap_or(name).into())
}
