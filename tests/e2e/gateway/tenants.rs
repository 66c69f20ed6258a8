//! A tenant's objects are data, and reach nothing that is not the tenant's.

use lab::{Cluster, Relay, Vcluster, scratch_dir, scratch_file};
use serde_json::json;

use super::{DOMAIN, Tenant, gateway, until_refused, until_status, whoami};

#[tokio::test]
async fn a_kubeconfig_runs_no_plugin_opens_no_file_and_chooses_no_server() {
    let tenant = Tenant::new().await;
    let (marker, elsewhere) = (scratch_dir("plugin").join("ran"), Relay::to(tenant.api.port()).await);
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
    let admin = &tenant.api.cluster.admin;
    let [mut exec, mut files, mut sound] = ["exec", "files", "sound"].map(|name| tenant.vcluster(name));
    exec.kubeconfig["users"][0]["user"] = json!({"exec": plugin});
    files.kubeconfig["users"][0]["user"] = json!({"client-certificate": admin.cert, "client-key": admin.key, "tokenFile": scratch_file("token", &tenant.token)});
    sound.kubeconfig["users"][0]["user"]["exec"] = plugin;
    let url = |scheme| format!("{scheme}://127.0.0.1:{}", elsewhere.port());
    sound.kubeconfig["clusters"][0]["cluster"] = json!({"server": url("https"), "proxy-url": url("http")});
    let host = &tenant.host.admin;
    let _relays = (exec.install(host).await, files.install(host).await, sound.install(host).await);

    let gateway = tenant.gateway().env("HTTPS_PROXY", url("http")).start().await;
    whoami(&gateway, &sound, &tenant.token).await.expect(201);
    for vcluster in [exec, files] {
        until_refused(&gateway, &vcluster, "no plugin is run and no file is opened").await;
        tenant.event(&vcluster, "Broken").await;
    }
    assert_eq!((marker.exists(), elsewhere.connections()), (false, 0));
}

#[tokio::test]
async fn a_pod_behind_the_service_must_have_the_vclusters_certificate() {
    let tenant = Tenant::new().await;
    let impostor = lab::StandIn::builder(&Cluster::new("impostor").serving);
    let impostor = impostor.serve(|_| async { lab::standin::json_response(200, &json!({})) }).await;
    let mut vcluster = Vcluster::new(&tenant.namespace, "vc", &tenant.api.cluster, impostor.port());
    vcluster.kubeconfig["clusters"][0]["cluster"] = json!({"insecure-skip-tls-verify": true});
    let _relay = vcluster.install(&tenant.host.admin).await;
    until_refused(&tenant.gateway().start().await, &vcluster, "certificate").await;
    assert!(impostor.requests().is_empty());
}

#[tokio::test]
async fn what_is_no_vcluster_is_refused_with_the_cause_or_not_found() {
    let tenant = Tenant::new().await;
    type Edit = fn(&mut Vcluster);
    let cases: [(Edit, Option<&str>); 9] = [
        (|v| v.service["metadata"]["labels"]["vcluster.loft.sh/managed-by"] = json!("outer"), None),
        (|v| v.service["metadata"]["annotations"] = json!({"vcluster.loft.sh/object-name": "inner"}), None),
        (|v| v.service["metadata"]["labels"] = json!({"app": "vcluster"}), None),
        (
            |v| v.certificates["metadata"]["labels"] = json!({"vcluster.loft.sh/managed-by": "outer"}),
            Some("was synced"),
        ),
        (|v| v.service["spec"] = json!({"type": "ExternalName", "externalName": "localhost"}), Some("ExternalName")),
        (|v| v.service["spec"]["clusterIP"] = json!("None"), Some("no cluster IP")),
        (|v| v.service["spec"]["ports"][0]["name"] = json!("api"), Some("no port named https")),
        (|v| v.certificates["stringData"]["client-ca.crt"] = json!("x".repeat(900_000)), Some("larger than 16 KiB")),
        (|v| v.kubeconfig = json!(["users", "hunter2"]), Some("is not a valid kubeconfig")),
    ];
    let mut vclusters = Vec::new();
    for (index, (edit, reason)) in cases.into_iter().enumerate() {
        let mut vcluster = tenant.vcluster(&format!("vc{index}"));
        edit(&mut vcluster);
        tenant.host.admin.create(&vcluster.path("services"), &vcluster.service).await;
        vcluster.write_secrets(&tenant.host.admin).await;
        vclusters.push((vcluster, reason));
    }
    let gateway = tenant.gateway().flag("--log-level=trace").start().await;
    for (vcluster, reason) in vclusters {
        match reason {
            Some(reason) => until_refused(&gateway, &vcluster, reason).await,
            None => drop(whoami(&gateway, &vcluster, &tenant.token).await.expect(404)),
        }
    }
    assert!(!gateway.log().contains("hunter2") && !gateway.log().contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_service_without_a_selector_is_never_dialled() {
    let tenant = Tenant::new().await;
    let (host, [mut bare, edited]) = (&tenant.host.admin, ["bare", "edited"].map(|name| tenant.vcluster(name)));
    bare.service["spec"]["selector"] = json!({});
    let (relay, _other) = (bare.install(host).await, edited.install(host).await);
    let gateway = tenant.gateway().start().await;
    until_refused(&gateway, &bare, "has no selector").await;
    assert!(tenant.event(&bare, "Unreachable").await.contains("has no selector"));

    until_status(&gateway, &edited, &tenant.token, 201).await;
    host.patch(&edited.path("services/edited"), &json!({"spec": {"selector": null}})).await.expect(200);
    until_refused(&gateway, &edited, "has no selector").await;
    assert_eq!(relay.connections(), 0);
}

#[tokio::test]
async fn a_caller_learns_the_state_of_a_vcluster_that_is_down_and_only_the_log_its_address() {
    let tenant = Tenant::new().await;
    let (host, vcluster) = (&tenant.host.admin, tenant.vcluster("vc"));
    drop(vcluster.install(host).await);
    let service = host.get(&vcluster.path("services/vc")).await.json();
    let address = service["spec"]["clusterIP"].as_str().unwrap();
    let gateway = tenant.gateway().start().await;
    tenant.event(&vcluster, "Unreachable").await;
    until_refused(&gateway, &vcluster, address).await;
    let told = gateway.client().get(&format!("/clusters/{}/api", vcluster.id())).await.expect_status_object(503);
    let probed = gateway.admin(&format!("/readyz/{}", vcluster.id())).await.expect(503).text().to_string();
    for answer in [told, probed] {
        assert!(answer.contains("Unreachable") && !answer.contains(address), "{answer}");
    }
}

#[tokio::test]
async fn odd_metadata_and_yaml_aliases_hold_up_nobody() {
    let tenant = Tenant::new().await;
    let (host, [odd, aliased]) = (&tenant.host.admin, ["odd", "aliased"].map(|name| tenant.vcluster(name)));
    let _relays = (odd.install(host).await, aliased.install(host).await);
    let fields = json!({"f:metadata": {"f:labels": {"f:a": {}}}});
    let entry = json!({"manager": "odd", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": fields});
    for object in ["services/odd", "secrets/vc-odd"] {
        let stored = host.patch(&odd.path(object), &json!({"metadata": {"managedFields": [entry]}})).await;
        assert!(stored.expect(200).text().contains("9999-12-31"));
    }
    let config = format!("a: &a [1]\nb: *a\n{}", serde_saphyr::to_string(&aliased.kubeconfig).unwrap());
    host.patch(&aliased.path("secrets/vc-aliased"), &json!({"stringData": {"config": config}})).await.expect(200);

    let gateway = tenant.gateway().start().await;
    whoami(&gateway, &odd, &tenant.token).await.expect(201);
    until_refused(&gateway, &aliased, "is not a valid kubeconfig").await;
    host.delete(&odd.path("secrets/vc-odd")).await.expect(200);
    until_refused(&gateway, &odd, "does not exist").await;
}

#[tokio::test]
async fn a_vclusters_own_name_takes_no_request_for_anothers_path() {
    let tenant = Tenant::new().await;
    let (squatter, other) = (
        tenant.vcluster("gateway"),
        Vcluster::new(&tenant.namespace, "other", &tenant.host.cluster, tenant.host.port()),
    );
    let _relays = (squatter.install(&tenant.host.admin).await, other.install(&tenant.host.admin).await);
    let gateway = tenant.gateway().start().await;
    let by_name = super::admin_by_name(&gateway, &squatter, tenant.api).with_certificate(&tenant.host.cluster.admin);
    by_name.get(&format!("/clusters/{}/api/v1/namespaces/{}", other.id(), tenant.namespace)).await.expect(200);
    by_name.get("/api/v1/namespaces").await.expect(401);
}

#[tokio::test]
async fn annotations_choose_repairs_and_nothing_else() {
    let tenant = Tenant::new().await;
    let mut vcluster = tenant.vcluster("vc");
    vcluster.service["metadata"]["annotations"] =
        json!({"vestibule/anonymous-auth": "true", "vestibule/self-link": "never"});
    let _relay = vcluster.install(&tenant.host.admin).await;
    let gateway = tenant.gateway().flag("--self-link=always").start().await;
    let (client, prefix) = (gateway.client().with_token(&tenant.token), format!("/clusters/{}", vcluster.id()));
    let default = format!("{prefix}/api/v1/namespaces/default");
    assert_eq!(client.get(&default).await.expect(200).json()["metadata"].get("selfLink"), None);
    gateway.client().get(&default).await.expect(401);
    assert!(tenant.event(&vcluster, "AnnotationIgnored").await.contains("vestibule/anonymous-auth"));

    let patch = json!({"metadata": {"annotations": {"vestibule/removed-apis": "always"}}});
    tenant.host.admin.patch(&vcluster.path("services/vc"), &patch).await.expect(200);
    let old = format!("{prefix}/apis/extensions/v1beta1/namespaces/default/ingresses");
    lab::wait_until("an old version", || async { client.get(&old).await.status == 200 }).await;

    let annotations = json!({"vestibule/removed-apis": null, "vestibule/emulated-version": "agent:old/*=1.20"});
    let patch = json!({"metadata": {"annotations": annotations}});
    tenant.host.admin.patch(&vcluster.path("services/vc"), &patch).await.expect(200);
    lab::wait_until("the end of old versions for all", || async { client.get(&old).await.status == 404 }).await;
    client.with_user_agent("old/1").get(&old).await.expect(200);
}

#[tokio::test]
async fn host_accounts_enter_only_the_vclusters_of_their_own_namespace() {
    let (tenant, neighbour) = tokio::join!(Tenant::new(), Tenant::new());
    let vcluster = tenant.vcluster("vc");
    let _relay = vcluster.install(&tenant.host.admin).await;
    let token = async |of: &Tenant| {
        of.host.service_account(&of.namespace, "ci").await;
        of.host.token(&of.namespace, "ci").await
    };
    let tokens = [token(&tenant).await, token(&neighbour).await];
    for (flag, codes) in [
        ("--workers=1".to_owned(), [201, 403]),
        ("--discovery-host-fallback=false".into(), [401, 401]),
        (format!("--host-allow-groups=system:serviceaccounts:{}", neighbour.namespace), [403, 201]),
        ("--host-allow-users=system:serviceaccount:{namespace}:ci".into(), [201, 403]),
    ] {
        let gateway = tenant.gateway().flag(flag).start().await;
        for (token, code) in tokens.iter().zip(codes) {
            let user = whoami(&gateway, &vcluster, token).await.expect(code).user_info();
            assert!(
                user.iter().all(|user| user["username"].as_str().unwrap().starts_with("host:system:serviceaccount:"))
            );
        }
    }
}

#[tokio::test]
async fn a_vcluster_takes_no_request_from_a_cluster_of_the_file() {
    let tenant = Tenant::new().await;
    let [shadow, namesake, free] = ["api", "named", "free"].map(|name| tenant.vcluster(name));
    let host = &tenant.host.admin;
    let relays = [shadow.install(host).await, namesake.install(host).await, free.install(host).await];
    let own = |key: &str, value: String| json!({"name": key, "kubeconfig": host.kubeconfig(), key: value});
    let clusters = [
        own("pathPrefix", format!("/clusters/{}", shadow.id())),
        own("serverNames", format!("named.{}.{DOMAIN}", tenant.namespace)),
    ];
    let file = scratch_file("clusters", json!({"apiVersion": "vestibule/v1", "clusters": clusters}).to_string());
    let gateway = tenant.gateway().file("--config", file).start().await;
    until_status(&gateway, &free, &tenant.token, 201).await;
    whoami(&gateway, &shadow, &tenant.host.token_for_role("cluster-admin").await).await.expect(201);
    assert_eq!((relays[0].connections(), relays[1].connections()), (0, 0));
}

#[tokio::test]
async fn a_namespace_that_fills_the_gateway_keeps_no_other_out() {
    let (greedy, late) = tokio::join!(Tenant::new(), Tenant::new());
    let mut relays = Vec::new();
    for name in ["a", "b", "c"] {
        relays.push(greedy.vcluster(name).install(&greedy.host.admin).await);
    }
    let namespaces = format!("--discovery-namespaces={},{}", greedy.namespace, late.namespace);
    let gateway = gateway(greedy.host).flags([namespaces, "--discovery-max-clusters=2".into()]).start().await;
    gateway.log_line("raise --discovery-max-clusters").await;
    let _relay = late.vcluster("a").install(&late.host.admin).await;
    until_status(&gateway, &late.vcluster("a"), &late.token, 201).await;
    until_status(&gateway, &greedy.vcluster("b"), &late.token, 404).await;
}
