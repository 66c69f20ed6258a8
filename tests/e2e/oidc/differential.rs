//! A real apiserver and the proxy read the same files. Both must let in the same generated tokens, as the same user.

use futures_util::{StreamExt, stream};
use lab::{Algorithm, Cluster, Http, Identity, Provider, SigningKey, authentication_config, wait_until};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::now;
use crate::support::proxy;

const TOKENS_PER_FILE: usize = 1500;
const SEED: [u8; 32] = *b"the seed for OpenID Connect test";
/// The apiserver takes no more issuers in one file.
const MOST_ISSUERS: usize = 64;

/// Items of `jwt` that use every key of the file, without their issuer's URL.
const AUTHENTICATORS: &str = r#"
- claimMappings: {username: {claim: sub, prefix: "a:"}, groups: {claim: l, prefix: "a:"}}
- claimMappings: {username: {claim: email, prefix: "b:"}, groups: {claim: name, prefix: "b:"}, uid: {claim: name}}
- issuer: {audiences: [kubernetes, second], audienceMatchPolicy: MatchAny}
  claimValidationRules: [{claim: org, requiredValue: acme}, {expression: "claims.exp - claims.iat <= 7200"}]
  claimMappings:
    username: {expression: claims.name}
    uid: {expression: claims.sub}
    extra: [{key: example.com/a, valueExpression: "claims.?l.orValue([])"}, {key: example.com/b%2f, valueExpression: claims.org}]
- claimValidationRules: [{expression: "claims.?email_verified.orValue(true) == true"}, {claim: empty}]
  claimMappings: {username: {expression: claims.email}, groups: {claim: l, prefix: "c:"}}
  userValidationRules:
    - {expression: "!user.groups.exists(g, g == 'c:c') && user.uid == ''", message: no c}
    - expression: "user.username.endsWith('.com') && user.extra.all(key, user.extra[key].size() == 1)"
"#;

/// The usual value of each claim first, as JSON, and then others. A lone `-` leaves the claim out.
const REGISTERED: [(&str, &str); 15] = [
    (
        "aud",
        r#""kubernetes" ["x","kubernetes"] "second" ["x"] [] null - 1 ["kubernetes",1] ["kubernetes",null] "Kubernetes""#,
    ),
    ("exp", r#"LATER LATER.5 "LATER" EARLIER - null 0 -1 "soon" 1e30 9223372036854775807 [LATER]"#),
    ("iat", r#"EARLIER - null LATER "EARLIER" true"#),
    ("nbf", r#"- EARLIER LATER SOON null "LATER" {}"#),
    ("sub", r#""7" - null 7 "" "é""#),
    ("nonce", r#"- "n" 1 null"#),
    ("jti", r#""id" - "" 1 null"#),
    ("email", r#""ann@example.com" - 1 "ann@example.org""#),
    ("email_verified", r#"true - false "true" null 1"#),
    ("name", r#""ann" - 1 ["a","b"] {} "a,b""#),
    ("org", r#""acme" - "Acme" null ["acme"] """#),
    ("empty", r#""" - null "a""#),
    ("AUD", r#"- "x" "kubernetes" 1"#),
    ("_claim_names", r#"- {} null {"l":"src"} {"other":"src"} {"l":""} 1"#),
    ("_claim_sources", r#"- {"src":{"JWT":"x"}} {} null {"src":1}"#),
];

const STRINGS: &str = r#"["a", "b", "ab", "", "a,b,,c", "Ann@example.com", "ann@example.com", " a b ", "é,ü", "\u212a",
    "٣a12", "a\u00a0", "12", "-3", "1.5", "true", "aaa", ","]"#;
const NAMES: &str = r#"["a", "b", "c", "ab", "É", "b"]"#;
const NUMBERS: &str = "[0, 1, 2, 2, 3, -1, 1.5, 1234567, 0.00001, 1e21]";
const OBJECTS: &str = r#"[{"a": "x"}, {"a": "x", "c-d": "y", "roles": ["r", ""], "inner": {"a": "z"}}, {"b": 1, "inner": "i"},
    {"a": null, "roles": null, "inner": ["a"]}, {}]"#;
const ODD: &str = r#"[null, 2, "a", true, ["a", 2], [["a"]], [], {"a": "x"}]"#;

#[tokio::test]
async fn the_proxy_and_the_apiserver_agree_on_every_generated_token() {
    let (provider, keys) = (Provider::start().await, Algorithm::ALL.map(SigningKey::new));
    provider.publish(&keys.each_ref());
    let mut generator = Generator { random: TestRng::from_seed(RngAlgorithm::ChaCha, &SEED), keys, provider };
    let lines = include_str!("expressions.txt").lines().filter(|line| !line.starts_with('#'));
    let expressions: Vec<_> = lines.map(showing).collect();

    let mut differences =
        compare(&mut generator, &serde_saphyr::from_str::<Vec<Value>>(AUTHENTICATORS).unwrap(), true).await;
    for items in expressions.chunks(expressions.len().div_ceil(expressions.len().div_ceil(MOST_ISSUERS))) {
        differences.extend(compare(&mut generator, items, false).await);
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

/// An item of `jwt` whose groups show what the expression yields. The brackets keep white space from the ends.
fn showing(line: &str) -> Value {
    let groups = match line.split_once(' ').unwrap() {
        ("string", text) => format!("'<' + ({text}) + '>'"),
        ("scalar", text) => format!("string({text})"),
        ("list", text) => format!("dyn({text}).map(item, '<' + item + '>')"),
        (_, text) => text.to_owned(),
    };
    json!({"claimMappings": {"username": {"claim": "sub", "prefix": "a:"}, "groups": {"expression": groups}}})
}

async fn compare(generator: &mut Generator, items: &[Value], varies_registered: bool) -> Vec<String> {
    let url = |index: usize| generator.provider.realm(&index.to_string());
    let jwt = items.iter().enumerate().map(|(index, item)| {
        let (mut item, mut issuer) = (item.clone(), generator.provider.issuer("kubernetes"));
        issuer.as_object_mut().unwrap().extend(item["issuer"].as_object().cloned().unwrap_or_default());
        issuer["url"] = json!(url(index));
        item["issuer"] = issuer;
        item
    });
    let (file, urls) = (authentication_config(jwt.collect()), (0..items.len()).map(url).collect::<Vec<_>>());
    let api =
        Cluster::new("oracle").apiserver().flag(format!("--authentication-config={}", file.display())).start().await;
    let proxy = proxy(&api).identity(Identity::Impersonate).file("--authentication-config", &file).start().await;
    // An apiserver that still waits for a provider refuses its tokens like any other.
    let not_started = || api.process.log().matches("not initialized").count();
    for url in &urls {
        wait_until(url, || async {
            let (before, token) = (not_started(), generator.keys[1].sign(&json!({"iss": url})));
            api.client().with_token(token).whoami().await.is_err() && not_started() == before
        })
        .await;
    }

    let (direct, proxied) = (api.client().with_http(Http::V1), proxy.client().with_http(Http::V2).pinned().await);
    let ask = async |(index, (token, claims)): (usize, (String, String))| {
        let (theirs, ours) = (direct.with_token(&token).whoami().await, proxied.with_token(&token).whoami().await);
        let difference =
            format!("{}\n  {claims}\n  apiserver: {theirs:?}\n  proxy: {ours:?}", items[index]["claimMappings"]);
        (theirs.is_ok(), (theirs != ours).then_some(difference))
    };
    let issuers = (0..items.len()).cycle().take(TOKENS_PER_FILE);
    let tokens = issuers.map(|index| (index, generator.token(&urls[index], varies_registered)));
    let (verdicts, differences): (Vec<_>, Vec<_>) = stream::iter(tokens).map(ask).buffer_unordered(4).unzip().await;
    let accepted = verdicts.into_iter().filter(|accepted| *accepted).count();
    println!("{TOKENS_PER_FILE} tokens of {} issuers: the apiserver accepted {accepted}", items.len());
    assert!((TOKENS_PER_FILE / 5..TOKENS_PER_FILE * 9 / 10).contains(&accepted), "one-sided: {accepted} accepted");
    assert_eq!(proxy.metric("vestibule_reviews_total", &[]).await, 0.0);
    differences.into_iter().flatten().collect()
}

struct Generator {
    random: TestRng,
    provider: Provider,
    keys: [SigningKey; 4],
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    fn one_of(&mut self, list: &str) -> Value {
        let values: Vec<Value> = serde_json::from_str(list).unwrap();
        values[self.below(values.len())].clone()
    }

    /// Returns the token, and its header and claims as text.
    fn token(&mut self, issuer: &str, varies_registered: bool) -> (String, String) {
        let mut members =
            vec![format!(r#""iss":"{issuer}","https://example.com/claim":"u","a.b":"v","namespace":"w""#)];
        for (name, values) in REGISTERED {
            let values: Vec<_> = values.split(' ').collect();
            let value = values[if varies_registered && self.below(8) == 0 { self.below(values.len()) } else { 0 }];
            let times = [("LATER", 3600), ("EARLIER", -600), ("SOON", 30)];
            let value =
                times.iter().fold(value.to_owned(), |it, (word, at)| it.replace(word, &(now() + at).to_string()));
            members.extend((value != "-").then(|| format!("\"{name}\":{value}")));
        }
        for name in ["s", "t", "l", "m", "n", "k", "b", "o"] {
            let value = match (self.below(14), name) {
                (0, _) => continue,
                (1, _) => self.one_of(ODD),
                (_, "s" | "t") => self.one_of(STRINGS),
                (_, "l" | "m") => (0..self.below(4)).map(|_| self.one_of(NAMES)).collect(),
                (_, "n" | "k") => self.one_of(NUMBERS),
                (_, "b") => json!(self.below(2) == 0),
                _ => self.one_of(OBJECTS),
            };
            members.push(format!("\"{name}\":{value}"));
        }
        let (key, variation) = if varies_registered { (self.below(4), self.below(40)) } else { (1, usize::MAX) };
        let (key, other) = (&self.keys[key], &self.keys[(key + 1) % 4]);
        let header = match variation {
            0 => json!({"alg": key.algorithm.name()}),
            1 => json!({"alg": key.algorithm.name(), "kid": other.id}),
            2 => json!({"alg": other.algorithm.name(), "kid": key.id}),
            3 => json!({"alg": "none", "kid": key.id}),
            4 => json!({"alg": "HS256", "kid": key.id}),
            5 => json!({"alg": key.algorithm.name(), "kid": key.id, "crit": ["x"], "x": 1}),
            6..=16 if key.algorithm == Algorithm::Rs256 => {
                json!({"alg": (["RS384", "RS512", "PS256", "PS384", "PS512"][variation % 5]), "kid": key.id})
            }
            _ => json!({"alg": key.algorithm.name(), "kid": key.id, "typ": "JWT"}),
        };
        let claims = format!("{{{}}}", members.join(","));
        (key.sign_as(header["alg"].as_str().unwrap(), header.to_string(), &claims), format!("{header} {claims}"))
    }
}
