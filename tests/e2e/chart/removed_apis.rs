//! The values that turn on removed API versions.

use lab::virtual_cluster;

use super::rig::{Install, assert_refused, variable};

const CRON_JOBS: &str = "/apis/batch/v1beta1/cronjobs";
const POLICIES: &str = "/apis/policy/v1beta1/podsecuritypolicies";

#[tokio::test]
async fn each_value_reaches_the_proxy() {
    let admin = &virtual_cluster().await.cluster.admin;
    let clients = "removedAPIs.clients={user:nobody,agent:old/*}";
    // The statuses of an old client's CronJobs, a new client's, and an old client's policies.
    for (values, expected) in [
        (&[][..], [404, 404, 404]),
        (&["removedAPIs.mode=always"], [200, 200, 404]),
        (&[clients, "removedAPIs.discardPodSecurityPolicies=true"], [200, 404, 200]),
    ] {
        let running = Install::beside_vcluster("server-ca", "client-ca").await.run(values).await;
        let [old, new] = ["old/1", "new/1"].map(|agent| running.client.with_certificate(admin).with_user_agent(agent));
        let replies = [old.get(CRON_JOBS).await, new.get(CRON_JOBS).await, old.get(POLICIES).await];
        assert_eq!(replies.map(|reply| reply.status), expected, "{values:?}");
    }
}

#[tokio::test]
async fn a_rule_stays_text_for_yaml_and_the_kubelet() {
    let rules = r#"--set-json=removedAPIs.clients=["agent:a: #\"b\"", "user:$(POD_IP)"]"#;
    assert_eq!(variable(&[rules], "VESTIBULE_REMOVED_APIS_FOR").await.unwrap(), r#"agent:a: #"b",user:$$(POD_IP)"#);
}

#[tokio::test]
async fn bad_values_are_refused_with_their_cause() {
    for (values, cause) in [
        ("removedAPIs.mode=auto", "/removedAPIs/mode"),
        ("removedAPIs.clients={helm}", "agent|user|group"),
        ("removedAPIs.discardPodSecurityPolicies=true", "--set removedAPIs.mode=always"),
    ] {
        assert_refused(&["--set", values], cause).await;
    }
}

#[tokio::test]
async fn an_emulated_version_keeps_its_zero_or_is_refused() {
    let file = |text: &str| format!("--values={}", lab::scratch_file("values.yaml", text).display());
    let discarding = "--set=emulatedVersion=1.20,removedAPIs.discardPodSecurityPolicies=true";
    for (values, expected) in [
        (discarding.into(), Some("1.20")),
        ("--set=emulatedVersion={1.30,user:$(A)=1.20}".into(), Some("1.30,user:$$(A)=1.20")),
        (file("emulatedVersion: '1.20'"), Some("1.20")),
        (file("emulatedVersion: ''"), None),
        (file("emulatedVersion:"), None),
    ] {
        assert_eq!(variable(&[&values], "VESTIBULE_EMULATED_VERSION").await.as_deref(), expected, "{values}");
    }
    for (values, cause) in [
        ("emulatedVersion: 1.20", "put the release in quotes"),
        ("emulatedVersion: [1.20]", "put the release in quotes"),
        ("env: {VESTIBULE_EMULATED_VERSION: 1.20}", "put the release in quotes"),
        ("emulatedVersion: '1.2'", "/emulatedVersion"),
        ("emulatedVersion: ['1.17', 'v1.20.1']", "gives all clients both 1.17 and 1.20"),
        ("emulatedVersion: ['user:a=1.17', 'user:a=1.20']", "gives user:a both"),
    ] {
        assert_refused(&[&file(values)], cause).await;
    }
}
