//! Stands in for kubelogin. A script hands its arguments to the test, which logs in as they say.

use std::path::PathBuf;
use std::sync::Arc;

use http_body_util::BodyExt;
use lab::standin::json_response;
use lab::{Ca, CertifiedProvider, StandIn};
use serde_json::{Value, json};

use crate::manual::terminal::script;

pub struct Plugin {
    pub program: PathBuf,
    _server: StandIn,
}

impl Plugin {
    /// `login` is what the person types into the browser.
    pub async fn start(provider: Arc<CertifiedProvider>, login: &'static str) -> Self {
        let ca = Ca::new("plugin");
        let server = StandIn::builder(&ca.serving(&["127.0.0.1"])).serve(move |request| {
            let provider = provider.clone();
            async move {
                let arguments = request.collect().await.unwrap().to_bytes();
                json_response(200, &get_token(&provider, login, str::from_utf8(&arguments).unwrap()).await)
            }
        });
        let (server, ca) = (server.await, ca.cert.display());
        let url = format!("https://127.0.0.1:{}", server.port());
        let program = script(&format!(r#"curl -fsS --noproxy '*' --cacert '{ca}' --data-raw "$*" {url}"#));
        Self { program, _server: server }
    }
}

async fn get_token(provider: &CertifiedProvider, login: &str, arguments: &str) -> Value {
    let (mut issuer, mut client_id, mut scopes) = ("", "", vec!["openid"]);
    for flag in arguments.strip_prefix("get-token ").expect("kubelogin's command").split(' ') {
        match flag.split_once('=') {
            Some(("--oidc-issuer-url", url)) => issuer = url,
            Some(("--oidc-client-id", id)) => client_id = id,
            Some(("--oidc-extra-scope", list)) => scopes.extend(list.split(',')),
            _ => panic!("the stand-in for kubelogin does not know {flag}"),
        }
    }
    assert_eq!(issuer, provider.issuer);
    let token = provider.log_in(login, client_id, &scopes).await;
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}})
}
