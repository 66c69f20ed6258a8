//! A login in front of one vcluster, for a person and for a CI job. Scripts and stand-ins issue the tokens.

use std::fs;
use std::future::ready;

use lab::standin::json_response;
use lab::{Provider, StandIn, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::names;
use super::page::{Block, blocks, examples};
use super::release::{Release, subject_of};
use super::terminal::Terminal;
use crate::cli::text;
use crate::node::{LocalPod, items};
use crate::oidc::file_for;
use crate::oidc::login::plugin;

const PAGE: &str = "docs/oidc.md";
const HOST_NAME: &str = "k8s.example.com";

#[tokio::test]
async fn the_page_lets_in_a_person_and_a_job_and_narrows_who_may_enter() {
    let [turn_on, grant, write_for_job] = blocks(PAGE);
    let route = format!("ingress.enabled=true,ingress.host={HOST_NAME}");
    let (provider, release) = (Provider::start().await, Release::install(&[&route]).await);
    fs::copy(file_for(&provider), release.terminal.home.join("authentication.yaml")).unwrap();

    let notes = release.run(turn_on).await;
    release.run(grant).await;

    let (pod, _process) = release.start_pod().await;
    let dns = names([(HOST_NAME, release.client.port)]).await;
    let dns_url = format!("http://127.0.0.1:{}", dns.port());
    a_person_arrives_in_the_bound_group(&notes, &pod, &provider, &dns_url).await;
    a_job_logs_in(write_for_job, &release, &provider, &dns_url).await;
    the_values_narrow_who_may_enter(&release, &pod, &provider).await;
}

async fn a_person_arrives_in_the_bound_group(notes: &str, pod: &LocalPod, provider: &Provider, dns_url: &str) {
    let mut in_pod = notes.split([')', '\n']).filter_map(|part| Some(part.split_once(" exec deploy/vestibule -- ")?.1));
    let command = in_pod.find(|command| command.contains("--oidc")).expect(notes);
    let kubeconfig = pod.run("vestibule", &Vec::from_iter(command.split_whitespace())).await;

    let laptop = Terminal::new(&[("HTTPS_PROXY", dns_url)], &[]);
    laptop.install("kubectl-oidc_login", &plugin("kubelogin", &provider.token(json!({"groups": ["platform"]}))));
    fs::write(laptop.home.join("login.kubeconfig"), kubeconfig).unwrap();
    let (user, group) = (whoami(&laptop, "login.kubeconfig").await, subject_of("platform").await);
    assert!(items(&user["groups"]).any(|name| *name == group), "{user}");
}

async fn a_job_logs_in(write: Block, release: &Release, provider: &Provider, dns_url: &str) {
    fs::copy(&virtual_cluster().await.cluster.ca.cert, release.terminal.home.join("ca.crt")).unwrap();
    write.run(&release.terminal).await;

    let issued = json!({"value": provider.token(json!({"sub": "job"}))});
    let github = StandIn::builder(&provider.ca.serving(&["127.0.0.1"]));
    let github = github.serve(move |_| ready(json_response(200, &issued))).await;
    let variables = [
        ("ACTIONS_ID_TOKEN_REQUEST_URL", &*format!("https://127.0.0.1:{}/token", github.port())),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-the-job"),
        ("CURL_CA_BUNDLE", text(&provider.ca.cert)),
        ("HTTPS_PROXY", dns_url),
        ("NO_PROXY", "127.0.0.1"),
    ];
    let runner = Terminal::new(&variables, &["curl", "sed", "sh"]);
    assert_eq!(whoami(&runner, text(&release.terminal.home.join("ci.kubeconfig"))).await["username"], "oidc:job");
}

async fn the_values_narrow_who_may_enter(release: &Release, pod: &LocalPod, provider: &Provider) {
    let [values] = examples(PAGE);
    fs::write(release.terminal.home.join("values.yaml"), values).unwrap();
    let upgrade = format!("helm upgrade vestibule deploy/helm/vestibule -n {}", release.namespace);
    release.terminal.run(&format!("{upgrade} --reset-then-reuse-values -f values.yaml")).await;
    pod.refresh_volumes().await;

    let whoami = async |claims| release.client.with_token(provider.token(claims)).whoami().await;
    wait_until("the refusal of a stranger", || async { whoami(json!({})).await == Err(403) }).await;
    for claims in [json!({"groups": ["platform"]}), json!({"sandboxes": ["default"]})] {
        assert!(whoami(claims.clone()).await.is_ok(), "{claims}");
    }
}

async fn whoami(terminal: &Terminal, kubeconfig: &str) -> Value {
    let command = format!("kubectl --kubeconfig '{kubeconfig}' auth whoami -o jsonpath='{{.status.userInfo}}'");
    terminal.run(&command).await.parse().unwrap()
}
