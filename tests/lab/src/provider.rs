//! An OpenID Connect provider, as far as a server that checks its tokens sees one.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use http::Response;
use serde_json::{Value, json};

use crate::standin::{Body, json_response};
use crate::{Algorithm, Ca, SigningKey, StandIn, scratch_file};

const DISCOVERY: &str = "/.well-known/openid-configuration";
const KEYS: &str = "/keys";

/// Runs on the runtime that started it, until dropped.
pub struct Provider {
    pub url: String,
    pub ca: Ca,
    /// An RS256 key, published from the start.
    pub key: SigningKey,
    state: Arc<Mutex<State>>,
    server: StandIn,
}

#[derive(Default)]
struct State {
    issuer: String,
    keys_url: String,
    keys: Vec<Value>,
    is_down: bool,
}

impl Provider {
    pub async fn start() -> Self {
        let (ca, key) = (Ca::new("provider"), SigningKey::new(Algorithm::Rs256));
        let state = Arc::new(Mutex::new(State::default()));
        let served = state.clone();
        let server = StandIn::builder(&ca.serving(&["localhost", "127.0.0.1"]))
            .serve(move |request| std::future::ready(served.lock().unwrap().answer(request.uri().path())))
            .await;
        let url = format!("https://127.0.0.1:{}", server.port());
        *state.lock().unwrap() =
            State { issuer: url.clone(), keys_url: format!("{url}{KEYS}"), keys: vec![key.jwk()], is_down: false };
        Self { url, ca, key, state, server }
    }

    /// The `issuer` of an entry in [`authentication_config`].
    pub fn issuer(&self, audience: &str) -> Value {
        let ca = fs::read_to_string(&self.ca.cert).expect("read the CA");
        json!({"url": self.url, "audiences": [audience], "certificateAuthority": ca})
    }

    /// An hour's token for subject `7` and audience `kubernetes`. `changes` sets claims, and a null removes one.
    pub fn token(&self, changes: Value) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_secs();
        let mut claims = json!({"iss": self.url, "aud": "kubernetes", "sub": "7", "exp": now + 3600});
        let members = claims.as_object_mut().expect("an object");
        for (name, value) in changes.as_object().expect("the changes are an object") {
            match value {
                Value::Null => members.remove(name),
                value => members.insert(name.clone(), value.clone()),
            };
        }
        self.key.sign(&claims)
    }

    /// Replaces the published keys.
    pub fn publish(&self, keys: &[&SigningKey]) {
        self.state.lock().unwrap().keys = keys.iter().map(|key| key.jwk()).collect();
    }

    /// While it is down, every answer is a 503.
    pub fn set_down(&self, down: bool) {
        self.state.lock().unwrap().is_down = down;
    }

    /// Changes the issuer in the discovery document alone. The keys stay where they are.
    pub fn set_issuer(&self, issuer: &str) {
        self.state.lock().unwrap().issuer = issuer.to_owned();
    }

    /// One more issuer, with the same keys.
    pub fn realm(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    pub fn discovery_url(&self) -> String {
        format!("{}{DISCOVERY}", self.url)
    }

    /// How often the keys have been asked for, also while it was down.
    pub fn key_requests(&self) -> usize {
        self.server.requests_to(KEYS).len()
    }

    /// How many requests of any kind have come.
    pub fn requests(&self) -> usize {
        self.server.requests().len()
    }
}

impl State {
    fn answer(&self, path: &str) -> Response<Body> {
        match path {
            _ if self.is_down => json_response(503, &json!({"error": "temporarily_unavailable"})),
            KEYS => json_response(200, &json!({"keys": self.keys})),
            _ => match path.strip_suffix(DISCOVERY) {
                Some(realm) => json_response(200, &self.discovery(realm)),
                None => json_response(404, &json!({"error": "not_found"})),
            },
        }
    }

    fn discovery(&self, realm: &str) -> Value {
        json!({
            "issuer": format!("{}{realm}", self.issuer),
            "jwks_uri": self.keys_url,
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": Algorithm::ALL.map(Algorithm::name),
        })
    }
}

/// A file for `--authentication-config`, of kube-apiserver or of vestibule, with this list of authenticators.
pub fn authentication_config(jwt: Value) -> PathBuf {
    let file = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": jwt});
    scratch_file("authentication.json", file.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cluster, wait_until};

    #[tokio::test]
    async fn a_real_apiserver_takes_the_providers_tokens_in_every_algorithm() {
        let (provider, keys) = (Provider::start().await, Algorithm::ALL.map(SigningKey::new));
        provider.publish(&keys.each_ref());
        let mappings = json!({"username": {"claim": "sub", "prefix": "oidc:"}});
        let file = authentication_config(json!([{"issuer": provider.issuer("kubernetes"), "claimMappings": mappings}]));
        let flag = format!("--authentication-config={}", file.display());
        let api = Cluster::new("oidc").apiserver().flag(flag).start().await;
        let status = async |token: String| api.client().with_token(token).get("/api").await.status;

        let claims = crate::claims_of(&provider.token(json!({})));
        wait_until("first accepted token", || async { status(keys[0].sign(&claims)).await == 200 }).await;
        for key in &keys {
            assert_eq!(status(key.sign(&claims)).await, 200, "{:?}", key.algorithm);
        }
        assert_eq!(status(provider.token(json!({}))).await, 401, "its first key is no longer published");
        assert!(provider.key_requests() > 0);
    }
}
