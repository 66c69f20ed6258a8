//! The values that let people log in.

use lab::{Provider, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::rig::{Install, allow_lists, assert_refused, config_map, of_kind, read, render};
use crate::oidc::file_for;

/// The provider's file as a value of `--set`, in which a backslash protects the next character.
pub fn as_value(provider: &Provider) -> String {
    let file = read(&file_for(provider)).replace('\\', "\\\\").replace(',', "\\,");
    format!("oidc.authenticationConfig= {file}")
}

#[tokio::test]
async fn the_file_and_the_groups_reach_the_proxy_and_change_as_it_runs() {
    let provider = Provider::start().await;
    let values = [&as_value(&provider), "oidc.allowGroups={oidc:a}"];
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let running = install.run(&values).await;
    let [member, other] = ["a", "b"].map(|group| running.client.with_token(provider.token(json!({"groups": group}))));
    assert_eq!(member.whoami().await.unwrap()["username"], "oidc:7");
    assert_eq!(other.whoami().await, Err(403));

    let url = format!("vcluster.url={}", virtual_cluster().await.admin.url());
    install.upgrade(&[values[0], &url, "oidc.allowGroups={oidc:b}"]).await;
    running.pod.refresh_volumes().await;
    wait_until("the new list", || async { other.whoami().await.is_ok() }).await;
    assert_eq!(member.whoami().await, Err(403));
}

#[tokio::test]
async fn no_change_of_the_file_or_of_a_list_replaces_a_pod() {
    let file = "oidc.authenticationConfig=kind: AuthenticationConfiguration";
    let deployment = async |values: &str| {
        of_kind(&render(&["--set=hostFallback.enabled=true", "--set", values]).await, "Deployment").clone()
    };
    let lists =
        "oidc.allowGroups={a},oidc.allowExpression=true,hostFallback.allowUsers={b},hostFallback.allowGroups={c}";
    assert_eq!(deployment(file).await, deployment(&format!("{file} # edited,{lists}")).await);
}

#[tokio::test]
async fn the_file_may_be_yaml_or_text_and_an_expression_stays_text() {
    let file = file_for(&Provider::start().await);
    let expected: Value = serde_json::from_str(&read(&file)).unwrap();
    let as_text = format!("--set-file=oidc.authenticationConfig={}", file.display());
    for flag in [&as_text, &format!("--set-json=oidc.authenticationConfig={expected}")] {
        let objects = render(&[flag, "--set=networkPolicy.enabled=true"]).await;
        let text = config_map(&objects, "vestibule-oidc")["data"]["authentication.yaml"].as_str().unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(text).unwrap(), expected);
        assert!(of_kind(&objects, "NetworkPolicy")["spec"]["egress"].to_string().contains(r#"{"port":443}"#));
    }
    let expression = r#"--set-json=oidc.allowExpression="claims.a.matches('^a$') &&\n\"$(POD_IP)\" != ''""#;
    let value = allow_lists(&[&as_text, expression]).await;
    assert_eq!(value["oidcAllowExpression"], "claims.a.matches('^a$') &&\n\"$(POD_IP)\" != ''");
}

#[tokio::test]
async fn bad_values_are_refused_with_their_cause() {
    for (values, cause) in
        [("oidc.allowGroups={a}", "apply to nobody"), ("oidc.authenticationConfig=a.yaml", "--set-file")]
    {
        assert_refused(&["--set", values], cause).await;
    }
}
