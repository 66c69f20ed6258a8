//! The file: its rotation, and what happens while it can't be written.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use lab::{
    Client, Identity, Proxy, Vcluster, command, host_cluster, scratch_dir, scratch_file, virtual_cluster, wait_until,
};
use serde_json::{Value, json};

use super::{Audited, events};
use crate::support::{VESTIBULE, expect_retry_after, proxy, root_client};

#[tokio::test]
async fn a_private_file_loses_no_event_to_rotation() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let (client, mut sent, mut files) = (rig.admin.pinned().await, BTreeSet::new(), vec![rig.log.clone()]);
    for round in 0..4 {
        let first = client.get("/api").await;
        rig.completed(&first.headers).await;
        assert_eq!(fs::metadata(&rig.log).unwrap().permissions().mode() & 0o777, 0o600);
        sent.insert(first.header("audit-id").unwrap().to_owned());
        files.push(rig.log.with_extension(round.to_string()));
        if round == 0 {
            fs::copy(&rig.log, &files[1]).unwrap();
            File::create(&rig.log).unwrap();
            continue;
        }
        for _ in 0..100 {
            sent.insert(client.get("/api").await.header("audit-id").unwrap().to_owned());
        }
        fs::rename(&rig.log, files.last().unwrap()).unwrap();
        if round == 1 {
            let created = File::options().append(true).create(true).open(&rig.log).unwrap();
            created.set_permissions(Permissions::from_mode(0o600)).unwrap();
        }
    }
    let written = || files.iter().flat_map(|file| events(file)).map(|event| event["auditID"].as_str().unwrap().into());
    wait_until("all events", || async { written().count() >= 304 }).await;
    assert_eq!((written().count(), written().collect::<BTreeSet<String>>()), (304, sent));
}

#[tokio::test]
async fn a_line_that_a_crash_left_unfinished_spoils_no_other() {
    let api = virtual_cluster().await;
    let rig = Audited::at(scratch_file("audit.log", "{\"kind\":"), api, proxy(api)).await;
    rig.admin.post("/api", &json!({})).await;
    assert!(fs::read_to_string(&rig.log).unwrap().starts_with("{\"kind\":\n{\"kind\":\"Event\""));
}

#[tokio::test]
async fn a_dash_is_standard_output_and_a_missing_folder_stops_the_start() {
    let api = virtual_cluster().await;
    let rig = Audited::at("-".into(), api, proxy(api)).await;
    let line = rig.proxy.log_line(rig.admin.get("/api").await.header("audit-id").unwrap()).await;
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["requestURI"], "/api");

    let failing = proxy(api).file("--audit-log-path", scratch_dir("audit").join("none/audit.log")).spawn();
    assert_eq!(failing.process.wait().await.code(), Some(2));
    assert!(failing.log().contains("none/audit.log can't be written"), "{}", failing.log());
}

#[tokio::test]
async fn without_its_folder_not_even_the_first_write_takes_effect() {
    let api = virtual_cluster().await;
    for identity in [Identity::FrontProxy, Identity::Passthrough] {
        let rig = Audited::start(api, proxy(api).identity(identity)).await;
        let (account, folder) = (root_client(&rig.proxy, api).await, rig.log.parent().unwrap());
        let maps = format!("/api/v1/namespaces/{}/configmaps", api.namespace().await);
        let create = || account.post(&maps, &json!({"metadata": {"name": "one"}}));
        let audited = || create().header("impersonate-user", "jo").header("impersonate-group", "system:masters");
        fs::remove_dir_all(folder).unwrap();
        let refused = audited().await;
        assert!(expect_retry_after(&refused, 503).contains("audit log"));
        assert_eq!(rig.proxy.metric("vestibule_audit_log_down", &[]).await, 1.0);
        account.with_token("junk").get("/api").await.expect(503);
        create().await.expect(201);

        fs::create_dir(folder).unwrap();
        assert_eq!(rig.completed(&refused.headers).await["responseStatus"]["code"], 503);
        wait_until("recovery", || async { rig.proxy.metric("vestibule_audit_log_down", &[]).await == 0.0 }).await;
        audited().await.expect(409);
    }
}

#[tokio::test]
async fn a_flood_with_a_credential_leaves_others_their_room() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let (folder, long) = (rig.log.parent().unwrap(), format!("/api?{}", "x".repeat(60_000)));
    let flooder = rig.proxy.client().with_certificate(&api.cluster.ca.client("flooder", &[])).pinned().await;
    fs::remove_dir_all(folder).unwrap();
    flooder.post("/api", &json!({})).await.expect(503);
    while rig.proxy.metric("vestibule_dropped_audit_events_total", &[]).await == 0.0 {
        flooder.get(&long).await.expect(503);
    }
    let honest = rig.admin.get("/api").await.expect(503);
    assert_eq!(rig.proxy.metric("vestibule_dropped_audit_events_total", &[]).await, 1.0);

    fs::create_dir(folder).unwrap();
    rig.completed(&honest.headers).await;
    // A log that keeps up takes more from one user than could wait.
    for _ in 0..100 {
        flooder.get(&long).await.expect(200);
    }
}

#[tokio::test]
async fn a_tenant_that_makes_up_users_leaves_other_clusters_their_room() {
    let (api, host) = (virtual_cluster().await, host_cluster().await);
    let (namespace, log) = (host.namespace().await, scratch_dir("audit").join("audit.log"));
    let [loud, quiet] = ["loud", "quiet"].map(|name| Vcluster::new(&namespace, name, &api.cluster, api.port()));
    let _relays = (loud.install(&host.admin).await, quiet.install(&host.admin).await);
    let gateway = Proxy::gateway(VESTIBULE, host).flag(format!("--discovery-namespaces={namespace}"));
    let gateway = gateway.file("--audit-log-path", &log).start().await;
    let user = |name: &str| gateway.client().with_certificate(&api.cluster.ca.client(name, &[]));
    let [loud, quiet] = [loud, quiet].map(|vcluster| format!("/clusters/{}/api", vcluster.id()));
    let dropped = || gateway.metric("vestibule_dropped_audit_events_total", &[]);
    fs::remove_dir_all(log.parent().unwrap()).unwrap();
    user("first").post(&loud, &json!({})).await.expect(503);
    let (long, mut users) = (format!("{loud}?{}", "x".repeat(60_000)), 0);
    while dropped().await == 0.0 {
        users += 1;
        user(&users.to_string()).get(&long).await.expect(503);
    }
    user("honest").get(&quiet).await.expect(503);
    assert_eq!(dropped().await, 1.0);
}

#[tokio::test]
async fn a_full_disk_tears_no_line_and_loses_no_event() {
    let api = virtual_cluster().await;
    let limited = scratch_file("limited", format!("#!/bin/sh\ntrap '' XFSZ\nulimit -f 256\nexec '{VESTIBULE}' \"$@\""));
    fs::set_permissions(&limited, Permissions::from_mode(0o700)).unwrap();
    let rig = Audited::start(api, Proxy::builder(limited, api)).await;
    let sent = until_refused(&rig.admin).await;
    let full = rig.log.with_extension("full");
    fs::rename(&rig.log, &full).unwrap();
    // What waits may be more than one file takes.
    let mut found = events(&full).len();
    wait_until("a whole last line", || async { fs::read(&full).unwrap().ends_with(b"}\n") }).await;
    while found < sent {
        wait_until("more events", || async { !events(&rig.log).is_empty() }).await;
        fs::rename(&rig.log, rig.log.with_extension(found.to_string())).unwrap();
        let files = fs::read_dir(rig.log.parent().unwrap()).unwrap();
        found = files.map(|file| events(&file.unwrap().path()).len()).sum();
    }
    assert_eq!(found, sent);
    wait_until("recovery", || async { rig.admin.get("/api").await.status == 200 }).await;
}

#[tokio::test]
async fn a_pipe_that_is_not_read_refuses_people_until_it_is() {
    let (api, pipe) = (virtual_cluster().await, scratch_dir("audit").join("pipe"));
    assert!(command("mkfifo").arg(&pipe).status().unwrap().success());
    let rig = Audited::at(pipe.clone(), api, proxy(api)).await;
    let reader = File::options().read(true).write(true).open(pipe).unwrap();
    let sent = until_refused(&rig.admin).await;
    wait_until("the metric", || async { rig.proxy.metric("vestibule_audit_log_down", &[]).await == 1.0 }).await;
    root_client(&rig.proxy, api).await.get("/api").await.expect(200);

    let dropped = rig.proxy.metric("vestibule_dropped_audit_events_total", &[]).await as usize;
    for line in BufReader::new(&reader).lines().take(sent - dropped) {
        assert_eq!(serde_json::from_str::<Value>(&line.unwrap()).unwrap()["verb"], "get");
    }
    wait_until("recovery", || async { rig.admin.get("/api").await.status == 200 }).await;
}

/// Returns how many requests it took, with the refused one.
async fn until_refused(client: &Client) -> usize {
    let (client, path) = (client.pinned().await, format!("/api?{}", "x".repeat(3000)));
    for sent in 1..10_000 {
        let reply = client.get(&path).await;
        if reply.status != 200 {
            expect_retry_after(&reply, 503);
            return sent;
        }
    }
    panic!("no request was refused");
}
