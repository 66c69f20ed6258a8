//! vclusters that come, change, stop and go, and a host that does.

use lab::{ApiServer, Relay, Signal, Vcluster, wait_until};
use serde_json::json;

use super::{Tenant, admin_by_name, gateway, until_refused, until_status, whoami};

#[tokio::test]
async fn a_vcluster_is_served_by_name_and_path_and_disturbs_no_other() {
    let tenant = Tenant::new().await;
    let (host, [old, new]) = (&tenant.host.admin, ["old", "new"].map(|name| tenant.vcluster(name)));
    let _relay = old.install(host).await;
    let gateway = tenant.gateway().start().await;
    whoami(&gateway, &old, &tenant.token).await.expect(201);
    whoami(&gateway, &new, &tenant.token).await.expect(404);
    let (by_name, maps) = (admin_by_name(&gateway, &old, tenant.api), tenant.api.namespace().await);
    let maps = format!("/api/v1/namespaces/{maps}/configmaps");
    let mut watch = by_name.get(&format!("{maps}?watch=true")).stream().await;

    let _relay = new.install(host).await;
    until_status(&gateway, &new, &tenant.token, 201).await;
    assert_eq!(admin_by_name(&gateway, &new, tenant.api).whoami().await.unwrap()["username"], "admin");
    host.delete(&new.path("services/new")).await.expect(200);
    until_status(&gateway, &new, &tenant.token, 404).await;
    assert!(!gateway.admin("/metrics").await.text().contains(&new.id()));

    by_name.create(&maps, &json!({"metadata": {"name": "late"}})).await;
    assert_eq!(watch.event().await["object"]["metadata"]["name"], "late");
}

#[tokio::test]
async fn a_vcluster_that_is_created_anew_has_nothing_of_the_old_one() {
    let (tenant, other) = tokio::join!(Tenant::new(), ApiServer::start("successor"));
    let (host, old) = (&tenant.host.admin, tenant.vcluster("vc"));
    let _relay = old.install(host).await;
    let gateway = tenant.gateway().start().await;
    let token = other.token_for_role("cluster-admin").await;
    whoami(&gateway, &old, &token).await.expect(401);
    whoami(&gateway, &old, &tenant.token).await.expect(201);

    // New certificates alone, as a rotation writes them before the vcluster restarts.
    let new = Vcluster::new(&tenant.namespace, "vc", &other.cluster, other.port());
    new.write_secrets(host).await;
    until_refused(&gateway, &new, "certificate").await;

    host.delete(&old.path("services/vc")).await.expect(200);
    let _relay = new.install(host).await;
    until_status(&gateway, &new, &token, 201).await;
    whoami(&gateway, &new, &tenant.token).await.expect(401);
    assert_eq!(admin_by_name(&gateway, &new, &other).whoami().await.unwrap()["username"], "admin");
    let former_admin = admin_by_name(&gateway, &new, &other).with_certificate(&tenant.api.cluster.admin);
    assert_eq!(former_admin.whoami().await, Err(401));
}

#[tokio::test]
async fn a_stopped_vcluster_says_why_and_comes_back() {
    let tenant = Tenant::new().await;
    let host = &tenant.host.admin;
    let gateway = tenant.gateway().start().await;
    let cases = [
        (
            "paused",
            "statefulsets",
            json!({"annotations": {"loft.sh/paused": "true"}}),
            "Paused",
            "vcluster resume paused",
        ),
        ("asleep", "deployments", json!({"labels": {"loft.sh/sleep-mode": "true"}}), "Asleep", "is asleep"),
        ("zero-set", "statefulsets", json!({}), "Paused", "scale statefulsets/zero-set"),
        ("zero-deployment", "deployments", json!({}), "Paused", "is scaled to zero"),
        ("crashed", "statefulsets", json!({}), "Unreachable", "can't be reached: "),
    ];
    let checks = cases.map(async |(name, resource, mut metadata, state, reason)| {
        let vcluster = tenant.vcluster(name);
        let relay = vcluster.install(host).await;
        until_status(&gateway, &vcluster, &tenant.token, 201).await;

        metadata["name"] = json!(name);
        let pods = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let replicas = if name.starts_with("zero") { 0 } else { 1 };
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": pods});
        let workload = json!({"metadata": metadata, "spec": spec});
        host.create(&format!("/apis/apps/v1/namespaces/{}/{resource}", tenant.namespace), &workload).await;
        relay.refuse();
        until_refused(&gateway, &vcluster, reason).await;
        assert!(tenant.event(&vcluster, state).await.contains(reason));
        assert_eq!(
            gateway.metric("vestibule_cluster_state", &[("cluster", &vcluster.id()), ("state", state)]).await,
            1.0
        );

        relay.resume();
        until_status(&gateway, &vcluster, &tenant.token, 201).await;
        tenant.event(&vcluster, "Ready").await;
    });
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
async fn a_vcluster_without_its_secrets_is_pending_and_keeps_no_replica_unready() {
    let tenant = Tenant::new().await;
    let (host, vcluster) = (&tenant.host.admin, tenant.vcluster("vc"));
    let _relay = vcluster.install(host).await;
    host.delete(&vcluster.path("secrets/vc-vc")).await.expect(200);
    let gateway = tenant.gateway().start().await;
    until_refused(&gateway, &vcluster, "the Secret vc-vc does not exist").await;
    tenant.event(&vcluster, "Pending").await;
    vcluster.write_secrets(host).await;
    until_status(&gateway, &vcluster, &tenant.token, 201).await;
}

#[tokio::test]
async fn known_vclusters_outlast_the_host_and_changes_meanwhile_are_caught_up() {
    let tenant = Tenant::new().await;
    let (host, [kept, deleted, added]) =
        (&tenant.host.admin, ["kept", "deleted", "added"].map(|name| tenant.vcluster(name)));
    let _relays = (kept.install(host).await, deleted.install(host).await);
    let link = Relay::to(tenant.host.port()).await;
    link.refuse();
    let gateway = tenant.gateway().file("--discovery-kubeconfig", host.with_port(link.port()).kubeconfig()).spawn();
    gateway.log_line("discovery is down").await;
    assert!(gateway.admin("/readyz").await.expect(503).text().contains("looking for"));
    link.resume();
    gateway.ready().await;
    gateway.log_line("discovery follows the host again").await;
    // Waits until the gateway has the host's keys, and teaches it nothing about the usual audience.
    let mut claims = lab::claims_of(&tenant.token);
    claims["aud"] = serde_json::json!(["another"]);
    until_status(&gateway, &kept, &tenant.api.cluster.signing_key.sign(&claims), 401).await;

    link.refuse();
    wait_until("the outage", || async { gateway.metric("vestibule_discovery_up", &[]).await == 0.0 }).await;
    whoami(&gateway, &kept, &tenant.api.token_for_role("cluster-admin").await).await.expect(201);
    host.delete(&deleted.path("services/deleted")).await.expect(200);
    let _relay = added.install(host).await;
    link.resume();
    until_status(&gateway, &added, &tenant.token, 201).await;
    until_status(&gateway, &deleted, &tenant.token, 404).await;
}

#[tokio::test]
async fn the_watches_on_the_host_are_three_and_a_lost_history_is_listed_again() {
    let (tenant, host) = tokio::join!(Tenant::new(), async {
        let flags = ["--service-cluster-ip-range=127.97.0.0/16", "--etcd-compaction-interval=1s"];
        let builder = lab::Cluster::new("forgetful").apiserver().etcd(lab::Etcd::start().await);
        flags.into_iter().fold(builder, |builder, flag| builder.flag(flag)).start().await
    });
    let (mut relays, mut vclusters) = (Vec::new(), Vec::new());
    // More than fit one page.
    for index in 0..22 {
        let vcluster = Vcluster::new("default", &format!("vc{index}"), &tenant.api.cluster, tenant.api.port());
        relays.push(vcluster.install(&host.admin).await);
        vclusters.push(vcluster);
    }
    let watches = async || {
        let of = async |resource| host.metric("apiserver_longrunning_requests", &[("resource", resource)]).await;
        of("services").await + of("secrets").await
    };
    let (own, link) = (watches().await, Relay::to(host.port()).await);
    let gateway = gateway(&host).file("--discovery-kubeconfig", host.admin.with_port(link.port()).kubeconfig());
    let gateway = gateway.flag("--identity=passthrough").start().await;
    whoami(&gateway, &vclusters[21], &tenant.token).await.expect(201);
    wait_until("three watches", || async { watches().await == own + 3.0 }).await;

    gateway.process.signal(Signal::Stop);
    link.cut();
    let services = vclusters[0].path("services");
    host.admin.delete(&format!("{services}/vc0")).await.expect(200);
    let version = host.admin.get(&services).await.json()["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    host.admin.delete(&vclusters[1].path("secrets/vc-vc1")).await.expect(200);
    let old_list = format!("{services}?resourceVersionMatch=Exact&resourceVersion={version}");
    wait_until("a compaction", || async { host.admin.get(&old_list).await.status == 410 }).await;
    gateway.process.signal(Signal::Cont);
    until_status(&gateway, &vclusters[0], &tenant.token, 404).await;
    until_refused(&gateway, &vclusters[1], "does not exist").await;
}
