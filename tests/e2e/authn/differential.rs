//! Generated tokens, shown to the real apiserver and to the proxy: both must let in the same ones, as the same user.

use futures_util::{StreamExt, stream};
use lab::{Algorithm, Cluster, Http, ISSUER, Identity, SigningKey, base64url};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::now;
use crate::support::proxy;

const TOKENS: usize = 3000;
const SEED: [u8; 32] = *b"the differential test's own seed";
const SECOND_ISSUER: &str = "https://second.example";

#[tokio::test]
async fn the_proxy_and_the_apiserver_agree_on_every_generated_token() {
    let cluster = Cluster::new("differential");
    let mut keys = vec![cluster.signing_key.clone()];
    keys.extend(Algorithm::ALL.map(SigningKey::new));
    let api = keys[1..].iter().fold(cluster.apiserver(), |api, key| api.also_accept(key));
    let api = api.flag(format!("--service-account-issuer={SECOND_ISSUER}")).start().await;
    let proxy = proxy(&api).identity(Identity::Impersonate).flags([
        format!("--service-account-issuer={ISSUER},{SECOND_ISSUER}"),
        "--max-review-rate=10000".into(),
        "--review-timeout=30s".into(),
    ]);
    let proxy = proxy.start().await;

    let reference = |object: Value| json!({"name": object["metadata"]["name"], "uid": object["metadata"]["uid"]});
    let named = json!({"metadata": {"name": "anchor"}});
    let mut generator = Generator {
        random: TestRng::from_seed(RngAlgorithm::ChaCha, &SEED),
        account: reference(api.service_account("default", "app").await),
        pod: reference(api.pod("default", "web", "app").await),
        secret: reference(api.admin.create("/api/v1/namespaces/default/secrets", &named).await),
        node: reference(api.admin.create("/api/v1/nodes", &named).await),
        strangers: Algorithm::ALL.map(SigningKey::new).into(),
        keys,
    };

    let (direct, proxied) = (api.client().with_http(Http::V1), proxy.client().with_http(Http::V2).pinned().await);
    let compare = async |(token, recipe): (String, String)| {
        let (theirs, ours) = (direct.with_token(&token).whoami().await, proxied.with_token(&token).whoami().await);
        (theirs.is_ok(), (theirs != ours).then(|| format!("{recipe}\n  apiserver: {theirs:?}\n  proxy: {ours:?}")))
    };
    let tokens = stream::iter(std::iter::repeat_with(|| generator.token()).take(TOKENS));
    let (verdicts, differences): (Vec<_>, Vec<_>) = tokens.map(compare).buffer_unordered(4).unzip().await;

    let differences: Vec<_> = differences.into_iter().flatten().collect();
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(25)].join("\n")
    );
    let accepted = verdicts.into_iter().filter(|accepted| *accepted).count();
    println!("{TOKENS} tokens: both accepted {accepted} and refused the rest");
    assert!((TOKENS / 4..TOKENS * 3 / 4).contains(&accepted), "the generator is one-sided: {accepted} accepted");
}

struct Generator {
    random: TestRng,
    keys: Vec<SigningKey>,
    strangers: Vec<SigningKey>,
    account: Value,
    pod: Value,
    secret: Value,
    node: Value,
}

impl Generator {
    /// A good token with up to three changes, and a description that holds no signature.
    fn token(&mut self) -> (String, String) {
        let signers = if self.below(20) == 0 { self.strangers.clone() } else { self.keys.clone() };
        let key = self.pick(&signers);
        let mut parts = json!({
            "header": {"alg": key.algorithm.name(), "kid": key.id},
            "claims": {
                "iss": ISSUER,
                "sub": "system:serviceaccount:default:app",
                "aud": [ISSUER],
                "iat": now(),
                "nbf": now(),
                "exp": now() + 3600,
                "jti": self.random.next_u64().to_string(),
                "kubernetes.io": {"namespace": "default", "serviceaccount": self.account},
            },
        });
        if self.below(2) == 0 {
            parts["claims"]["kubernetes.io"]["pod"] = self.pod.clone();
        }
        let mut recipe: Vec<_> = (0..self.below(4)).map(|_| self.change(&mut parts)).collect();
        let (mut header, mut claims) = (parts["header"].to_string(), parts["claims"].to_string());
        if self.below(8) == 0 {
            recipe.push(self.respell_json(&mut header, &mut claims));
        }
        let mut token = key.sign_bytes(header, claims);
        if self.below(8) == 0 {
            recipe.push(self.respell_token(&mut token));
        }
        (token, format!("{:?}: {}", key.algorithm, recipe.join(", ")))
    }

    /// Sets or removes one field. Times keep clear of the leeway's edge, so that the test's own pace does not matter.
    fn change(&mut self, parts: &mut Value) -> String {
        let times =
            json!([now() - 7200, now() - 90, now() - 10, now() + 30, now() + 180, now() as f64 + 0.5, 0, -1, "1"]);
        let references = |real: &Value| {
            let (name, uid) = (&real["name"], &real["uid"]);
            json!([real, real, real, {"name": name, "uid": "0"}, {"name": "other", "uid": uid}, {"name": name}, {"uid": uid}, [name, uid]])
        };
        let other_key = self.pick(&self.keys.clone()).id;
        let (parent, field, values) = self.pick(&[
            ("/header", "alg", json!(["RS256", "ES256", "ES384", "ES512", "HS256", "none", "rs256"])),
            ("/header", "kid", json!([other_key, "unknown"])),
            ("/header", "typ", json!(["JWT", "other"])),
            ("/header", "crit", json!([["exp"]])),
            ("/claims", "iss", json!([SECOND_ISSUER, format!("{ISSUER}/"), "kubernetes/serviceaccount", [ISSUER]])),
            ("/claims", "sub", json!(["system:serviceaccount:kube-system:root", "admin"])),
            ("/claims", "aud", json!([ISSUER, [SECOND_ISSUER], ["x", ISSUER], ["x"], "x", [ISSUER, 1], [""]])),
            ("/claims", "exp", times.clone()),
            ("/claims", "nbf", times.clone()),
            ("/claims", "iat", times.clone()),
            ("/claims", "jti", json!(["a b", "é"])),
            ("/claims", "groups", json!([["system:masters"]])),
            ("/claims", "EXP", json!([1])),
            ("/claims", "kubernetes.io", json!([["default", self.account]])),
            ("/claims/kubernetes.io", "namespace", json!(["kube-system", "Default", "default/"])),
            ("/claims/kubernetes.io", "serviceaccount", references(&self.account)),
            ("/claims/kubernetes.io", "pod", references(&self.pod)),
            ("/claims/kubernetes.io", "secret", references(&self.secret)),
            ("/claims/kubernetes.io", "node", references(&self.node)),
            ("/claims/kubernetes.io", "warnafter", times),
        ]);
        let value = match self.below(8) {
            0 => None,
            1 => Some(self.pick(&[json!(null), json!(""), json!([]), json!({}), json!(true), json!(7)])),
            _ => Some(self.pick(values.as_array().unwrap())),
        };
        let description = format!("{field}={}", value.as_ref().map_or("absent".into(), Value::to_string));
        if let Some(object) = parts.pointer_mut(parent).and_then(Value::as_object_mut) {
            match value {
                Some(value) => object.insert(field.into(), value),
                None => object.remove(field),
            };
        }
        description
    }

    fn respell_json(&mut self, header: &mut String, claims: &mut String) -> String {
        let (in_header, from, to) = self.pick(&[
            (false, "{", " {\n"),
            (false, "\"iss\"", "\"\\u0069ss\""),
            (false, "\"iss\"", "\"ISS\""),
            (false, "\"namespace\"", "\"Namespace\""),
            (false, "\"pod\"", "\"Pod\""),
            (false, "{", "{\"exp\":1,"),
            (false, "{", "{\"x\":1,\"x\":2,"),
            (false, "\"namespace\"", "\"x\":1,\"x\":2,\"namespace\""),
            (false, "{", "{,"),
            (true, "{", "{ \"alg\":\"none\","),
            (true, "{", "{\"x\":1,\"x\":2,"),
            (true, "\"alg\"", "\"ALG\""),
        ]);
        let text = if in_header { header } else { claims };
        *text = text.replacen(from, to, 1);
        format!("{from:?} spelled {to:?} (header: {in_header})")
    }

    fn respell_token(&mut self, token: &mut String) -> String {
        const ALPHABET: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let mut parts: Vec<String> = token.split('.').map(String::from).collect();
        let (index, kind) = (self.below(3), self.below(7));
        let part = &mut parts[index];
        match kind {
            0 => part.push_str(&"=".repeat(4 - part.len() % 4)),
            1 => part.truncate(part.len() - 1 - self.below(8)),
            2 => part.clear(),
            3 => part.push_str(".e30"),
            4 => *part = base64url(self.random.next_u64().to_be_bytes()),
            // The last character may have bits that mean nothing.
            5 => {
                let last = ALPHABET.find(part.pop().unwrap()).unwrap();
                part.push(ALPHABET.as_bytes()[last ^ 1].into());
            }
            _ => *part = part.replace('-', "+").replace('_', "/"),
        }
        *token = parts.join(".");
        format!("respelling {kind} of part {index}")
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
