//! Follows the gateway's guide as it is written, with the chart and a certified provider.

mod plugin;
mod rollout;
mod without_login;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::sync::Arc;

use lab::{ApiServer, CertifiedProvider, Kubelet, Port, Release, Tool, Vcluster};
use lab::{host_cluster, scratch_file, soon, wait_for, wait_until};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use self::plugin::Plugin;
use self::rollout::Rollout;
use self::without_login::a_tenant_connects_and_has_chosen_repairs;
use super::names;
use super::page::{blocks, examples};
use super::terminal::{Terminal, script};
use crate::cli::{read, text};
use crate::node::{get, items};
use crate::support::repository;

const GUIDE: &str = "docs/gateway.md";
const USER: &str = "oidc:ann@example.com";

#[tokio::test]
async fn the_guide_leads_from_an_empty_host_to_a_developers_pods_and_a_leavers_closed_shell() {
    let [describe, create, install, check, grant, connect, start_pod, open_shell, revoke, apply, audit, without_login] =
        blocks(GUIDE);
    let [rule, repairs] = examples(GUIDE);
    let ann = json!({"email": "ann@example.com", "email_verified": true, "groups": ["team-a"]});
    let provider = Arc::new(CertifiedProvider::start("sso.example.com", "kubernetes", json!({"ann": ann})).await);
    let (host, api) = tokio::join!(host_cluster(), ApiServer::start("dev"));
    let gateway_port = Port::reserve();
    let dns = names([("k8s.example.com", gateway_port.number()), ("sso.example.com", provider.port())]).await;
    let dns_url = format!("http://127.0.0.1:{}", dns.port());

    let operator = operator(host);
    describe.run(&operator).await;
    create.run(&operator).await;
    let _service = Vcluster::new("team-a", "dev", &api.cluster, api.port()).install(&host.admin).await;
    let _controllers = api.controller_manager(Release::Current, "clusterrole-aggregation");
    let kubelet = Kubelet::start(&api).await;

    let notes = install.run(&operator).await;
    assert!(notes.contains("https://k8s.example.com/kubeconfig") && !notes.contains("Warning"), "{notes}");
    assert!(!notes.contains("vestibule kubeconfig"), "the notes hand out a vcluster's own credential: {notes}");
    let surroundings = [("HTTPS_PROXY", &*dns_url), ("SSL_CERT_FILE", text(&provider.ca.cert))];
    let gateway = Rollout::start(&gateway_port, &surroundings).await;
    check.run(&operator).await;
    wait_until("the aggregated role edit", || async {
        let role = get(&api.admin, "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit").await;
        ["\"pods/exec\"", "\"pods/log\""].iter().all(|resource| role["rules"].to_string().contains(resource))
    })
    .await;
    grant.run(&operator).await;

    let plugin = Plugin::start(provider, "ann").await;
    let developer = developer(&dns_url, &plugin);
    fs::copy(operator.home.join("gateway-ca.crt"), developer.home.join("gateway-ca.crt")).unwrap();
    let pods = connect.run(&developer).await;
    assert!(pods.contains("No resources found"), "{pods}");
    tokio::join!(start_pod.run(&developer), kubelet.adopt("default", "web"));
    a_missing_scope_is_noticed(&developer).await;

    let mut shell = working_shell(&developer, &open_shell.commands).await;
    // Held, because the end of its input would end the shell too.
    let _keyboard = shell.stdin.take();
    revoke.run(&operator).await;
    soon("end of the leaver's shell", shell.wait()).await.unwrap();
    let refusal = developer.attempt("kubectl get pods").await.stderr;
    assert!(refusal.contains("Forbidden") && refusal.contains(USER), "{refusal}");

    let events = wait_for("the refusal and the end of the shell in the audit log", || async {
        gateway.collect_log();
        let events: Vec<Value> =
            operator.run(&audit.commands).await.lines().map(|line| line.parse().unwrap()).collect();
        let is_refusal = |event: &Value| event["responseStatus"]["code"] == 403 && is_of_the_team(event);
        let has_ended = shell_events(&events).iter().any(|event| event["stage"] == "ResponseComplete");
        let is_complete = has_ended && events.iter().any(is_refusal);
        is_complete.then_some(events)
    })
    .await;
    let shell_events = shell_events(&events);
    assert_eq!(
        Vec::from_iter(shell_events.iter().map(|event| &event["stage"])),
        ["RequestReceived", "ResponseStarted", "ResponseComplete"]
    );
    for event in shell_events {
        assert_eq!(event["user"]["username"], USER);
        assert!(is_of_the_team(event), "{event}");
        assert_eq!(event["annotations"]["vestibule/cluster"], "team-a/dev");
        assert!(event["requestURI"].to_string().contains("command=sh"), "{event}");
    }

    // The rule alone must end a shell, so the binding comes back first.
    grant.run(&operator).await;
    wait_until("the new binding", || async { developer.attempt("kubectl get pods").await.code == Some(0) }).await;
    let mut shell = working_shell(&developer, &open_shell.commands).await;
    let _keyboard = shell.stdin.take();
    add_beside_claim_mappings(&operator, &rule);
    apply.run(&operator).await;
    gateway.refresh_volumes().await;
    soon("end of the refused person's shell", shell.wait()).await.unwrap();
    let refusal = developer.attempt("kubectl get pods").await.stderr;
    assert!(refusal.contains("must be logged in"), "{refusal}");

    a_tenant_connects_and_has_chosen_repairs(without_login, &repairs, host, &api).await;
}

/// In a checkout of this repository, as the host's administrator. The test does the work of vcluster.
fn operator(host: &ApiServer) -> Terminal {
    let terminal = Terminal::new(&[("KUBECONFIG", text(&host.admin.kubeconfig()))], &["cat", "grep"]);
    terminal.install("helm", &Tool::Helm.path());
    terminal.install("vcluster", &script("true"));
    symlink(repository("deploy"), terminal.home.join("deploy")).unwrap();
    terminal
}

/// With no right on the host, and no vestibule.
fn developer(dns_url: &str, plugin: &Plugin) -> Terminal {
    let terminal = Terminal::new(&[("HTTPS_PROXY", dns_url)], &["curl"]);
    let (program, bin) = (plugin.program.display(), terminal.bin.display());
    let krew = format!("[ \"$*\" = 'install oidc-login' ]\ncommand -p ln -s '{program}' '{bin}/kubectl-oidc_login'");
    terminal.install("kubectl-krew", &script(&krew));
    terminal
}

fn add_beside_claim_mappings(operator: &Terminal, keys: &str) {
    let file = operator.home.join("authentication.yaml");
    let indented: String = keys.lines().map(|line| format!("    {line}\n")).collect();
    fs::write(&file, read(&file) + &indented).unwrap();
}

/// Shows that this test would fail if the guide led to a kubeconfig without one of the scopes.
async fn a_missing_scope_is_noticed(developer: &Terminal) {
    let kubeconfig = developer.run("kubectl config view --raw").await;
    for (scope, refusal) in [("email", "must be logged in"), ("groups", "Forbidden")] {
        let without = kubeconfig.replace(&format!("--oidc-extra-scope={scope}"), "--oidc-extra-scope=openid");
        let command = format!("kubectl --kubeconfig '{}' get pods", text(&scratch_file("kubeconfig", without)));
        let ended = developer.attempt(&command).await;
        assert!(ended.stderr.contains(refusal), "without {scope}: {ended:?}");
    }
}

async fn working_shell(developer: &Terminal, command: &str) -> Child {
    let mut command = tokio::process::Command::from(developer.command(command));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut shell = command.spawn().unwrap();
    shell.stdin.as_mut().unwrap().write_all(b"echo $((6 * 7))\n").await.unwrap();
    let mut lines = BufReader::new(shell.stdout.as_mut().unwrap()).lines();
    assert_eq!(soon("answer of the shell", lines.next_line()).await.unwrap().as_deref(), Some("42"));
    shell
}

fn shell_events(events: &[Value]) -> Vec<&Value> {
    events.iter().filter(|event| event["objectRef"]["subresource"] == "exec").collect()
}

fn is_of_the_team(event: &Value) -> bool {
    items(&event["user"]["groups"]).any(|group| group == "oidc:team-a")
}
