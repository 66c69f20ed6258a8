//! Answers a TokenReview as an apiserver would for a valid pod's token, and for junk. It checks no signature.

use lab::{ISSUER, claims_of};
use serde_json::{Value, json};

pub const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";

pub fn answer(mut review: Value) -> Value {
    let token = review["spec"]["token"].as_str().expect("a token to review");
    let claims = if token.contains('.') { claims_of(token) } else { Value::Null };
    let own = vec![json!(ISSUER)];
    let wanted = review["spec"]["audiences"].as_array().filter(|given| !given.is_empty()).unwrap_or(&own);
    let audiences: Vec<_> =
        claims["aud"].as_array().into_iter().flatten().filter(|name| wanted.contains(name)).collect();
    review["status"] = if claims["iss"] == ISSUER && !audiences.is_empty() {
        json!({"authenticated": true, "user": user(&claims), "audiences": audiences})
    } else {
        json!({"user": {}, "error": "invalid bearer token"})
    };
    review
}

fn user(claims: &Value) -> Value {
    let (bound, id) = (&claims["kubernetes.io"], claims["jti"].as_str().expect("a token's id"));
    let namespace = bound["namespace"].as_str().expect("a namespace");
    json!({
        "username": claims["sub"],
        "uid": bound["serviceaccount"]["uid"],
        "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
        "extra": {
            "authentication.kubernetes.io/credential-id": [format!("JTI={id}")],
            "authentication.kubernetes.io/pod-name": [bound["pod"]["name"]],
            "authentication.kubernetes.io/pod-uid": [bound["pod"]["uid"]],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_verdict_is_that_of_a_real_apiserver() {
        let api = lab::ApiServer::start("reviews").await;
        api.service_account("default", "caller").await;
        api.pod("default", "caller", "caller").await;
        let token = api.pod_token("default", "caller", "caller").await;
        let cases: [(&str, _); 4] =
            [(&token, json!([])), (&token, json!([ISSUER, "other"])), (&token, json!(["other"])), ("junk", json!([]))];
        for (token, audiences) in cases {
            let review = json!({"spec": {"token": token, "audiences": audiences}});
            let (real, replayed) = (api.admin.create(REVIEWS, &review).await, answer(review));
            for field in ["authenticated", "user", "audiences"] {
                assert_eq!(replayed["status"][field], real["status"][field], "{field} for {audiences}");
            }
        }
    }
}
