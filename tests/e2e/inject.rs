//! `vestibule inject`: a real apiserver admits the pods, and they run here.

use lab::{ApiServer, Output, Port, Release, Tool, command, scratch_file, virtual_cluster};
use serde_json::{Value, json};

use crate::node::{self, LocalPod};
use crate::support::{VESTIBULE, output};

const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[tokio::test]
async fn an_old_client_gets_links_from_in_cluster_config_alone() {
    let api = virtual_cluster().await;
    for flags in [&[][..], &["--classic"]] {
        let namespace = admin_namespace(api, "restricted").await;
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/kube-root-ca.crt");
        let link_seen_in = async |pod: &LocalPod| {
            let kubectl = Tool::Kubectl(Release::V1_17).path();
            let object = pod.run("old", &[kubectl.to_str().unwrap(), "get", "--raw", &path]).await;
            serde_json::from_str::<Value>(&object).unwrap()["metadata"]["selfLink"].take()
        };
        assert_eq!(link_seen_in(&LocalPod::admit(api, &namespace, &template()).await).await, Value::Null);

        let ports = [Port::reserve(), Port::reserve()];
        let chosen = [format!("--port={}", ports[0]), format!("--admin-port={}", ports[1])];
        let injected = injected(&deployment(template()), &[flags, &[&chosen[0], &chosen[1]]].concat()).await;
        let pod = LocalPod::admit(api, &namespace, &injected["spec"]["template"]).await;
        let sidecar = pod.start("vestibule").await;
        assert_eq!(link_seen_in(&pod).await, path);
        pod.run("vestibule", &["vestibule", "doctor"]).await;
        let file = async |name: &str| pod.run("old", &["cat", &format!("{ACCOUNT_DIR}/{name}")]).await;
        assert_eq!(file("namespace").await, namespace);
        assert_eq!(pod.exec("old", &["grep", "-Rl", "PRIVATE KEY", "/var/run/"]).await.code, Some(1));

        let (token, ca) = (file("token").await, file("ca.crt").await);
        pod.refresh_volumes().await;
        drop(sidecar);
        let _restarted = pod.start("vestibule").await;
        assert!(file("token").await != token, "the token rotates");
        assert_eq!(file("ca.crt").await, ca, "clients read the CA only once");
        assert_eq!(link_seen_in(&pod).await, path);
    }
}

#[tokio::test]
async fn openshifts_service_ca_stays_where_its_pods_look_for_it() {
    let api = virtual_cluster().await;
    let namespace = admin_namespace(api, "restricted").await;
    let published = json!({"metadata": {"name": "openshift-service-ca.crt"}, "data": {"service-ca.crt": "the CA"}});
    api.admin.create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &published).await;
    let ports = [Port::reserve(), Port::reserve()];
    let flags = [format!("--port={}", ports[0]), format!("--admin-port={}", ports[1])];
    let injected = injected(&deployment(template()), &[&flags[0], &flags[1]]).await;
    let pod = LocalPod::admit(api, &namespace, &injected["spec"]["template"]).await;
    let _sidecar = pod.start("vestibule").await;
    assert_eq!(pod.run("old", &["cat", &format!("{ACCOUNT_DIR}/service-ca.crt")]).await, "the CA");
}

#[tokio::test]
async fn a_pod_that_fits_a_quota_on_limits_still_fits() {
    let api = virtual_cluster().await;
    let path = format!("/api/v1/namespaces/{}", api.namespace().await);
    let hard = json!({"limits.cpu": "1", "limits.memory": "1Gi", "requests.cpu": "1", "requests.memory": "128Mi"});
    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": hard}});
    let mut quota = api.admin.create(&format!("{path}/resourcequotas"), &quota).await;
    let unused: Value = hard.as_object().unwrap().keys().map(|key| (key.as_str(), "0")).collect();
    quota["status"] = json!({"hard": hard, "used": unused});
    api.admin.put(&format!("{path}/resourcequotas/q/status"), &quota).await.expect(200);
    let create = |pod: &Value| api.admin.post(&format!("{path}/pods?dryRun=All"), pod);
    let bare = lab::pod("old", json!({"serviceAccountName": "default"}));
    lab::wait_until("effect of the quota", || async { create(&bare).await.status == 403 }).await;

    for holder in ["/spec/containers/0", "/spec"] {
        let mut pod = bare.clone();
        pod.pointer_mut(holder).unwrap()["resources"] = json!({"limits": {"cpu": "100m", "memory": "64Mi"}});
        create(&pod).await.expect(201);
        for flags in [&[][..], &["--classic"]] {
            create(&injected(&pod, flags).await).await.expect(201);
        }
    }
    let sidecar = &injected(&bare, &[]).await["spec"]["initContainers"][0];
    assert_eq!(sidecar["resources"]["limits"], json!({"memory": "384Mi"}), "nothing throttles it needlessly");
}

#[tokio::test]
async fn every_kind_is_accepted_under_the_restricted_profile() {
    let api = virtual_cluster().await;
    let namespace = node::namespace(api, "restricted").await;
    let (running, mut finishing) = (deployment(template())["spec"].take(), template());
    finishing["spec"]["restartPolicy"] = json!("Never");
    let documents = [
        ("v1", "Pod", "spec", template()["spec"].take()),
        ("v1", "PodTemplate", "template", template()),
        ("v1", "ReplicationController", "spec", json!({"template": template()})),
        ("apps/v1", "Deployment", "spec", running.clone()),
        ("apps/v1", "DaemonSet", "spec", running.clone()),
        ("apps/v1", "ReplicaSet", "spec", running.clone()),
        ("apps/v1", "StatefulSet", "spec", running),
        ("batch/v1", "Job", "spec", json!({"template": finishing})),
        (
            "batch/v1",
            "CronJob",
            "spec",
            json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": finishing}}}),
        ),
    ];
    let documents = documents.map(|(version, kind, key, body)| {
        serde_saphyr::to_string(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "old"}, key: body}))
            .unwrap()
    });
    let file = scratch_file("all.yaml", format!("\u{feff}{}", documents.join("---\n").replace('\n', "\r\n")));
    let once = inject(&["-f", file.to_str().unwrap()], b"").await;
    assert_eq!(inject(&[], once.stdout.as_bytes()).await.stdout, once.stdout);

    let kubectl = api.admin.kubectl().namespace(&namespace);
    let created = kubectl
        .output(&["create", "--filename=-", "--output=jsonpath={..initContainers[0].name} "], once.stdout.as_bytes())
        .await;
    assert_eq!((created.code, created.stderr.as_str()), (Some(0), ""));
    assert_eq!(created.stdout, "vestibule ".repeat(documents.len()));
}

#[tokio::test]
async fn kubectl_reads_every_value_as_it_did_before() {
    let kubectl = virtual_cluster().await.admin.kubectl();
    let as_kubectl_reads = async |manifest: &str| {
        let read =
            kubectl.output(&["label", "--local", "--filename=-", "--output=json", "a=b"], manifest.as_bytes()).await;
        serde_json::from_str::<Value>(&read.stdout).unwrap_or_else(|_| panic!("{}\n{manifest}", read.stderr))
    };
    let scalars = include_str!("inject_scalars.yaml");
    for manifest in [scalars, &scalars.replace("a: b # c", r"\ta\nb\n")] {
        let (before, after) = (as_kubectl_reads(manifest).await, inject(&[], manifest.as_bytes()).await);
        assert_eq!(as_kubectl_reads(&after.stdout).await, injected(&before, &[]).await);
    }
}

#[tokio::test]
async fn an_error_names_its_cause_and_prints_no_manifest() {
    let good = format!("{}\n", deployment(template()));
    for (flags, input, cause) in [
        (&[][..], format!("{good}---\nkey: [\n"), "standard input: in the document that starts on line 3"),
        (&["-f", "absent.yaml"], String::new(), "cannot read absent.yaml"),
        (&["--", "--self-lnik=always"], good.clone(), "--self-lnik"),
        (&["--", "--listen=:443"], good.clone(), "--port and --admin-port"),
        (&["--", "--config=a.yaml"], good.clone(), "--config would part"),
        (&["--", "--cluster-domain=a.test"], good.clone(), "can't work with --identity=passthrough"),
    ] {
        let refusal = inject(flags, input.as_bytes()).await;
        assert!(refusal.code != Some(0) && refusal.stdout.is_empty() && refusal.stderr.contains(cause), "{refusal:?}");
    }
}

#[tokio::test]
async fn stale_tokens_are_replaced_on_request_but_not_on_the_nodes_network() {
    let mut pod = json!({"spec": {"containers": [{"name": "old", "image": "none"}]}});
    let injected = injected(&deployment(pod.clone()), &["--replace-stale-tokens"]).await;
    let args = &injected["spec"]["template"]["spec"]["initContainers"][0]["args"];
    assert_eq!(args[1], "--replace-stale-tokens=/var/run/secrets/kubernetes.io/serviceaccount/token");

    pod["spec"]["hostNetwork"] = json!(true);
    let refusal = inject(&["--replace-stale-tokens"], deployment(pod).to_string().as_bytes()).await;
    assert!(refusal.code == Some(2) && refusal.stderr.contains("hostNetwork"), "{refusal:?}");
}

/// A namespace whose default account may do anything.
async fn admin_namespace(api: &ApiServer, profile: &str) -> String {
    let namespace = node::namespace(api, profile).await;
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:default")).await;
    namespace
}

/// The restricted profile is met by the container, so that the sidecar inherits nothing.
fn template() -> Value {
    let restricted = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "old", "image": "none", "securityContext": restricted});
    json!({"metadata": {"labels": {"app": "old"}}, "spec": {"serviceAccountName": "default", "containers": [container]}})
}

fn deployment(template: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "old"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "old"}, "spec": spec})
}

async fn injected(workload: &Value, flags: &[&str]) -> Value {
    let injected = inject(flags, workload.to_string().as_bytes()).await;
    assert!(injected.code == Some(0) && injected.stderr.contains("added the sidecar"), "{}", injected.stderr);
    serde_json::from_str(&injected.stdout).unwrap()
}

async fn inject(flags: &[&str], input: &[u8]) -> Output {
    let mut inject = command(VESTIBULE);
    inject.arg("inject").args(flags);
    output(inject, input).await
}
