//! The commands and the warnings that Helm prints.

use std::fs;

use lab::{Kubectl, Provider, command, host_cluster, scratch_file, virtual_cluster};
use serde_json::json;

use super::oidc::as_value;
use super::rig::{GATEWAY, Install, VCLUSTER, helm};
use crate::oidc::file_for;
use crate::support::output;

#[tokio::test]
async fn the_command_in_the_notes_replaces_no_file_and_leaves_none_after_a_failure() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let notes = install.helm(&["ingress.enabled=true,ingress.host=api.example.com"]).await;
    let (line, directory) = (notes.lines().find(|line| line.contains("umask")).unwrap(), lab::scratch_dir("notes"));
    for (kubectl, succeeds, content) in
        [("false", false, None), ("echo first", true, Some("first\n")), ("echo second", false, Some("first\n"))]
    {
        let mut shell = command("sh");
        shell.current_dir(&directory);
        let ended = output(shell, format!("kubectl() {{ {kubectl}; }}\n{line}").as_bytes()).await;
        let written = fs::read_to_string(directory.join("team-a-vestibule.kubeconfig")).ok();
        assert_eq!((ended.code == Some(0), written.as_deref()), (succeeds, content));
    }
}

#[tokio::test]
async fn the_commands_in_the_notes_give_a_working_kubectl_and_a_diagnosis() {
    let api = virtual_cluster().await;
    let account = json!({"metadata": {"name": "default"}});
    let created = api.admin.post("/api/v1/namespaces/default/serviceaccounts", &account).await;
    assert!(created.status == 201 || created.status == 409);
    let ingress = "ingress.enabled=true,ingress.host=api.example.com";
    for (values, host, user) in [
        (&[][..], "localhost", "admin"),
        (&[ingress], "api.example.com", "admin"),
        (&[ingress, "ingress.mode=terminate"], "api.example.com", "system:serviceaccount:default:default"),
    ] {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let running = install.run(values).await;
        let exec = format!("kubectl -n {} exec deploy/vestibule -- ", install.namespace);
        let mut printed = Vec::new();
        for command in running.notes.split(&exec).skip(1) {
            let words: Vec<_> = command.split([')', '\n']).next().unwrap().split_whitespace().collect();
            printed.push(running.pod.run("vestibule", &words).await);
        }
        let [kubeconfig, _diagnosis] = &printed[..] else { panic!("{}", running.notes) };
        assert!(kubeconfig.contains(&format!("https://{host}")));
        assert_eq!(running.notes.contains("give it to nobody"), user == "admin", "{}", running.notes);

        // These stand for the port-forward or the route, and for the system's trust in a terminating ingress.
        let (server, ca) = (running.client.url(), api.cluster.ca.cert.to_str().unwrap());
        let mut args = vec!["auth", "whoami", "--output=jsonpath={..username}", "--server", &server];
        args.extend(["--tls-server-name", host]);
        args.extend(["--certificate-authority", ca].iter().filter(|_| values.contains(&"ingress.mode=terminate")));
        assert_eq!(Kubectl::new(scratch_file("kubeconfig", kubeconfig)).run(&args).await, user);
    }
}

#[tokio::test]
async fn a_policy_of_the_vcluster_that_defeats_api_from_is_pointed_out() {
    let restricted = "networkPolicy.enabled=true,networkPolicy.apiFrom[0].ipBlock.cidr=10.0.0.0/8";
    let open = json!({"ports": [{"port": 8443}]});
    let for_pods = json!({"ports": [{"port": 8443}], "from": [{"podSelector": {}}]});
    for (rule, values, warned) in [
        (&open, &[restricted][..], true),
        (&open, &[restricted, "listen.port=9443"], false),
        (&open, &["networkPolicy.enabled=true"], false),
        (&for_pods, &[restricted], false),
    ] {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let spec = json!({"podSelector": {"matchLabels": {"release": VCLUSTER}}, "ingress": [rule, {}]});
        let policies = format!("/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies", install.namespace);
        let policy = json!({"metadata": {"name": format!("vc-cp-{VCLUSTER}")}, "spec": spec});
        host_cluster().await.admin.create(&policies, &policy).await;
        let notes = install.helm(values).await;
        assert_eq!(notes.contains("Warning: networkPolicy.apiFrom has no effect"), warned, "{values:?}: {notes}");
    }
}

#[tokio::test]
async fn a_port_of_the_vclusters_service_that_leads_to_the_admin_port_is_pointed_out() {
    for (app, values, warned) in
        [("vestibule", &[][..], true), ("vestibule", &["listen.adminPort=9091"], false), ("other", &[], false)]
    {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let spec = json!({"selector": {"app.kubernetes.io/name": app}, "ports": [{"name": "wake-http", "port": 9090}]});
        let service = format!("/api/v1/namespaces/{}/services/{VCLUSTER}", install.namespace);
        host_cluster().await.admin.patch(&service, &json!({"spec": spec})).await.expect(200);
        let notes = install.helm(values).await;
        assert_eq!(notes.contains("Warning: port 9090 of the Service"), warned, "{notes}");
    }
}

#[tokio::test]
async fn an_exported_kubeconfig_that_the_proxy_cannot_use_is_pointed_out() {
    for (export, values, warned) in [
        ("{serviceAccount: {name: viewer}}", &[][..], true),
        ("{serviceAccount: {name: viewer}}", &["vcluster.kubeconfigSecret=own"], false),
        ("{server: 'https://a.example.com', serviceAccount: {}}", &[], false),
    ] {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let secret = format!("/api/v1/namespaces/{}/secrets/vc-config-{VCLUSTER}", install.namespace);
        let config = json!({"stringData": {"config.yaml": format!("exportKubeConfig: {export}")}});
        host_cluster().await.admin.patch(&secret, &config).await.expect(200);
        let notes = install.helm(values).await;
        assert_eq!(notes.contains("Warning: the vcluster's exportKubeConfig"), warned, "{export}: {notes}");
    }
}

#[tokio::test]
async fn the_notes_ask_only_for_what_a_gateway_lacks_to_serve_others() {
    let file = format!("--set-file=oidc.authenticationConfig={}", file_for(&Provider::start().await).display());
    for (values, advice) in [
        ("service.type=ClusterIP", "set service.type=LoadBalancer and put its name into tls.extraNames."),
        ("tls.extraNames={k8s.test}", "give a route a host, or set service.type=LoadBalancer."),
        ("service.type=LoadBalancer", "put the load balancer's name into tls.extraNames."),
        ("service.type=LoadBalancer,tls.secretName=own", "load balancer's name and port in place of localhost:8443."),
    ] {
        let values = format!("{GATEWAY},oidc.allowGroups={{a}},{values}");
        let printed = helm(&["install", "--dry-run=client", &file, "--set", &values]).await;
        let (_, notes) = printed.stdout.split_once("NOTES:").unwrap_or_else(|| panic!("{}", printed.stderr));
        assert!(notes.contains(advice), "{values}: {notes}");
    }
}

#[tokio::test]
async fn with_a_login_the_notes_lead_to_a_kubeconfig_without_a_secret() {
    let provider = Provider::start().await;
    let file = format!("--set-file=oidc.authenticationConfig={}", file_for(&provider).display());
    let notes = async |values: &str| {
        let printed = helm(&["install", "--dry-run=client", &file, "--set", values]).await;
        printed.stdout.split_once("NOTES:").unwrap_or_else(|| panic!("{}", printed.stderr)).1.to_owned()
    };
    for (values, url) in [
        ("discovery.domain=k8s.test,service.type=LoadBalancer", "--cacert gateway-ca.crt https://k8s.test"),
        ("ingress.enabled=true,ingress.host=paths.test,ingress.mode=terminate", "https://paths.test"),
        (
            "discovery.domain=k8s.test,discovery.traefikRoute.enabled=true",
            "--cacert gateway-ca.crt https://localhost:8443",
        ),
    ] {
        let notes = notes(&format!("{GATEWAY},oidc.allowGroups={{a}},{values}")).await;
        assert!(notes.contains(&format!("curl -fsS {url}/kubeconfig")), "{notes}");
        assert!(!notes.contains("vestibule kubeconfig"), "{notes}");
    }

    let running = Install::beside_vcluster("server-ca", "client-ca").await.run(&[&as_value(&provider)]).await;
    assert!(!running.notes.contains("team-a-vestibule.kubeconfig"), "that name is for the administrator's file");
    let (_, command) = running.notes.split_once(" -- ").unwrap();
    let words: Vec<_> = command.split_once(')').unwrap().0.split_whitespace().collect();
    let kubeconfig = running.pod.run("vestibule", &words).await;
    assert!(kubeconfig.contains("--oidc-extra-scope=groups") && !kubeconfig.contains("client-key"), "{kubeconfig}");
    let token = format!("--token={}", provider.token(json!({})));
    let whoami = ["auth", "whoami", "--output=jsonpath={..username}", "--server", &running.client.url(), &token];
    assert_eq!(Kubectl::new(scratch_file("kubeconfig", kubeconfig)).run(&whoami).await, "oidc:7");
}
