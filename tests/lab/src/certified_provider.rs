//! A certified OpenID provider, npm's `oidc-provider`, and a login at it by the authorization code flow with PKCE.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use crate::tools::oidc_provider;
use crate::{Ca, Client, Port, Process, Reply, base64url, unique};

/// kubelogin's default.
const REDIRECT: &str = "http://localhost:8000";
const FORM: &str = "application/x-www-form-urlencoded";

/// Has one public client. An ID token has `email` and `groups` only with the scopes of those names, as Dex's has.
pub struct CertifiedProvider {
    pub issuer: String,
    pub ca: Ca,
    host: String,
    port: Port,
    _process: Process,
}

impl CertifiedProvider {
    /// The issuer is `https://HOST`, which the caller has to lead to [`Self::port`]. `accounts` has each login's claims.
    pub async fn start(host: &str, client_id: &str, accounts: Value) -> Self {
        let (ca, port, issuer) = (Ca::new("provider"), Port::reserve(), format!("https://{host}"));
        let (pair, read) = (ca.serving(&[host]), |file: &Path| fs::read_to_string(file).expect("a PEM file"));
        let client = json!({
            "client_id": client_id,
            "application_type": "native",
            "token_endpoint_auth_method": "none",
            "redirect_uris": [REDIRECT],
        });
        let settings = json!({
            "issuer": issuer,
            "port": port.number(),
            "tls": {"cert": read(&pair.cert), "key": read(&pair.key)},
            "accounts": accounts,
            "configuration": {
                "clients": [client],
                "claims": {"openid": ["sub"], "email": ["email", "email_verified"], "groups": ["groups"]},
                // Otherwise those claims would be only at the userinfo endpoint.
                "conformIdTokenClaims": false,
            },
        });
        let mut node = oidc_provider();
        node.env("SETTINGS", settings.to_string());
        let process = Process::spawn("oidc-provider", node);
        process.log_line("listening").await;
        Self { issuer, ca, host: host.into(), port, _process: process }
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Does what a login plugin, a browser and the person at it do, and returns the ID token.
    pub async fn log_in(&self, login: &str, client_id: &str, scopes: &[&str]) -> String {
        let mut browser = Browser { provider: self, cookies: BTreeMap::new() };
        let discovery = format!("{}/.well-known/openid-configuration", self.issuer);
        let metadata = browser.send(&discovery, None).await.expect(200).json();
        let endpoint = |name: &str| metadata[name].as_str().expect("an endpoint");

        let (verifier, state) = (base64url(digest(&SHA256, unique("verifier").as_bytes())), unique("state"));
        let query = form(&[
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", REDIRECT),
            ("scope", &scopes.join(" ")),
            ("state", &state),
            ("code_challenge", &base64url(digest(&SHA256, verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        let mut url = browser.visit(&format!("{}?{query}", endpoint("authorization_endpoint")), None).await;
        url = browser.visit(&url, Some(form(&[("prompt", "login"), ("login", login), ("password", "any")]))).await;
        url = browser.visit(&url, Some(form(&[("prompt", "consent")]))).await;
        assert_eq!(parameter(&url, "state"), state);

        let grant = form(&[
            ("grant_type", "authorization_code"),
            ("client_id", client_id),
            ("redirect_uri", REDIRECT),
            ("code", &parameter(&url, "code")),
            ("code_verifier", &verifier),
        ]);
        let tokens = browser.send(endpoint("token_endpoint"), Some(grant)).await.expect(200).json();
        tokens["id_token"].as_str().expect("an ID token").into()
    }
}

struct Browser<'a> {
    provider: &'a CertifiedProvider,
    cookies: BTreeMap<String, String>,
}

impl Browser<'_> {
    /// Follows redirects, and returns the URL of the page that it ends at, or of the redirect to the client.
    async fn visit(&mut self, url: &str, mut form: Option<String>) -> String {
        let mut url = url.to_owned();
        while !url.starts_with(REDIRECT) {
            let reply = self.send(&url, form.take()).await;
            let Some(location) = reply.header("location") else {
                reply.expect(200);
                break;
            };
            url = location.into();
        }
        url
    }

    async fn send(&mut self, url: &str, form: Option<String>) -> Reply {
        let CertifiedProvider { issuer, ca, host, port, .. } = self.provider;
        let path = url.strip_prefix(issuer).unwrap_or(url);
        assert!(path.starts_with('/'), "{url} is not at the provider");
        let client = Client::new(port.number(), &ca.cert).with_server_name(host);
        let request = match form {
            Some(form) => client.request(Method::POST, path).bytes(FORM, form),
            None => client.get(path),
        };
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = request.header("host", host).header("cookie", cookies.join("; ")).await;
        for line in reply.headers.get_all("set-cookie") {
            let cookie = line.to_str().ok().and_then(|line| line.split(';').next()?.split_once('='));
            let (name, value) = cookie.expect("a cookie");
            self.cookies.insert(name.into(), value.into());
        }
        reply
    }
}

fn form(fields: &[(&str, &str)]) -> String {
    let field = |(name, value): &(&str, &str)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
    fields.iter().map(field).collect::<Vec<_>>().join("&")
}

fn parameter(url: &str, name: &str) -> String {
    let value = url.split(['?', '&']).find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    percent_decode_str(value.unwrap_or_else(|| panic!("{url} has no {name}"))).decode_utf8_lossy().into()
}
