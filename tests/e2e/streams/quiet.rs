//! Streams on which nothing happens for a while. Each step waits for the last, so any buffering hangs the test.

use std::time::Duration;

use lab::{Http, Identity};
use serde_json::json;

use super::Shell;

#[tokio::test]
async fn a_quiet_watch_gets_its_headers_and_then_each_event_at_once() {
    for links in ["always", "never"] {
        let shell = Shell::behind(|proxy| proxy.flag(format!("--self-link={links}"))).await;
        let maps = format!("/api/v1/namespaces/{}/configmaps", shell.namespace);
        for http in Http::ALL {
            let label = lab::unique("quiet");
            let path = format!("{maps}?watch=1&labelSelector={label}");
            let mut watch = shell.client.with_http(http).get(&path).stream().await;
            assert_eq!(watch.status, 200);
            for _ in 0..3 {
                let name = lab::unique("event");
                shell.api.admin.create(&maps, &json!({"metadata": {"name": name, "labels": {&label: ""}}})).await;
                let metadata = watch.event().await["object"]["metadata"].take();
                assert_eq!(metadata["name"], name);
                assert_eq!(metadata["selfLink"].is_string(), links == "always");
            }
        }
    }
}

#[tokio::test]
async fn a_quiet_log_gets_its_headers_and_then_each_line_at_once() {
    for (http, identity) in Http::ALL.into_iter().zip([Identity::Impersonate, Identity::Passthrough]) {
        let shell = Shell::behind(|proxy| proxy.identity(identity)).await;
        let mut log = shell.client.with_http(http).get(&format!("{}/log?follow=true", shell.pod.path)).stream().await;
        assert_eq!(log.status, 200);
        shell.pod.log("at last");
        assert_eq!(log.line().await.as_deref(), Some("at last"));
        shell.pod.end_log();
        assert_eq!(log.line().await, None);
    }
}

#[tokio::test]
async fn a_watch_that_the_apiserver_ends_is_ended_cleanly() {
    let shell = Shell::start().await;
    let path = format!("/api/v1/namespaces/{}/pods?watch=1&timeoutSeconds=3", shell.namespace);
    for http in Http::ALL {
        let mut watch = shell.client.with_http(http).get(&path).stream().await;
        assert_eq!(watch.event().await["object"]["metadata"]["name"], "shell");
        assert_eq!(watch.line().await, None);
    }
}

#[tokio::test]
async fn quiet_streams_outlive_the_proxys_timeouts() {
    let timeouts = ["--handshake-timeout=2s", "--header-timeout=2s", "--idle-timeout=2s"];
    let shell = Shell::behind(|proxy| proxy.flags(timeouts)).await;
    let maps = format!("/api/v1/namespaces/{}/configmaps", shell.namespace);
    let mut streams = Vec::new();
    for client in Http::ALL.map(|http| shell.client.with_http(http)) {
        let watch = client.get(&format!("{maps}?watch=1")).stream().await;
        streams.push((watch, client.get(&format!("{}/log?follow=true", shell.pod.path)).stream().await));
    }
    let mut exec = shell.kubectl().spawn(&["exec", "-i", "shell", "--", "cat"]);
    exec.send("before\n").await;
    assert_eq!(exec.line().await, "before");

    tokio::time::sleep(Duration::from_secs(5)).await;

    shell.api.admin.create(&maps, &json!({"metadata": {"name": "after"}})).await;
    shell.pod.log("after");
    exec.send("after\n").await;
    assert_eq!(exec.line().await, "after");
    for (mut watch, mut log) in streams {
        assert_eq!(watch.event().await["object"]["metadata"]["name"], "after");
        assert_eq!(log.line().await.as_deref(), Some("after"));
    }
}
