//! The Helm chart, installed on a real host under the restricted profile, with its pod run on this machine.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Ca, Client, Kubectl, Output, Port, Process, Tool};
use lab::{command, host_cluster, scratch_file, virtual_cluster, wait_until};
use serde_json::{Value, json};

use crate::node::{self, LocalPod, get, items, text};
use crate::support::{output, repository};

const VCLUSTER: &str = "team-a";
const DOMAIN: &str = "k8s.team-a";

#[tokio::test]
async fn the_name_of_the_vcluster_is_enough() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    install.helm(&[]).await;
    let deployment = install.object("/apis/apps/v1", "deployments/vestibule").await;
    assert_eq!(deployment["spec"]["replicas"], 2);
    install.object("/apis/policy/v1", "poddisruptionbudgets/vestibule").await;
    assert_eq!(install.cluster_roles().await, json!([]));

    let pod = install.pod().await;
    let files = pod
        .run("vestibule", &["find", "-L", "/var/run/", "-name", "..*", "-prune", "-o", "-type", "f", "-printf", "%f\n"])
        .await;
    let mut files: Vec<_> = files.lines().collect();
    files.sort();
    let needed = "client-ca.crt front-proxy-client.crt front-proxy-client.key kubeconfig server-ca.crt server-ca.key";
    assert_eq!(files.join(" "), needed);
    let upstream = pod.run("vestibule", &["printenv", "VESTIBULE_UPSTREAM_URL"]).await;
    assert_eq!(upstream.trim(), format!("https://vestibule-upstream.{}.svc", install.namespace));
}

#[tokio::test]
async fn the_pod_serves_users_and_the_vclusters_own_pods() {
    let api = virtual_cluster().await;
    // vcluster's Secret has the first layout since 0.25.
    for (server_ca, client_ca) in [("server-ca", "client-ca"), ("ca", "ca")] {
        let install = Install::beside_vcluster(server_ca, client_ca).await;
        let running = install.run(&["ingress.enabled=true", "ingress.host=api.example.com"]).await;
        let admin = running.client.with_certificate(&api.cluster.admin);
        assert_eq!(admin.with_server_name("api.example.com").whoami().await.unwrap()["username"], "admin");

        let namespace = api.namespace().await;
        api.service_account(&namespace, "coredns").await;
        let audience = json!({"audiences": [format!("https://kubernetes.default.svc.{DOMAIN}")]});
        let coredns = running.client.with_token(api.token_with(&namespace, "coredns", audience).await);
        let service = install.object("/api/v1", &format!("services/{VCLUSTER}")).await;
        for name in [text(&service["spec"]["clusterIP"]), "kubernetes", &format!("kubernetes.default.svc.{DOMAIN}")] {
            let user = coredns.with_server_name(name).whoami().await.unwrap();
            assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:coredns"));
        }
        let host_token = host_cluster().await.token(&install.namespace, "default").await;
        assert_eq!(running.client.with_token(host_token).whoami().await, Err(401));
    }
}

#[tokio::test]
async fn the_host_fallback_has_its_right_and_admits_only_this_namespace() {
    let (host, install) = (host_cluster().await, Install::beside_vcluster("server-ca", "client-ca").await);
    let running = install.run(&["hostFallback.enabled=true"]).await;
    let rules = json!([{"verbs": ["create"], "apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"]}]);
    assert_eq!(install.cluster_roles().await[0]["rules"], rules);

    let neighbour = running.client.with_token(host.token(&install.namespace, "default").await);
    let name = format!("host:system:serviceaccount:{}:default", install.namespace);
    assert_eq!(neighbour.whoami().await.unwrap()["username"], name);
    let elsewhere = node::namespace(host, "restricted").await;
    assert_eq!(running.client.with_token(host.token(&elsewhere, "default").await).whoami().await, Err(401));
}

#[tokio::test]
async fn a_finished_certificate_is_served_without_the_key_of_the_ca() {
    let (install, ca) = (Install::beside_vcluster("server-ca", "client-ca").await, Ca::new("cert-manager"));
    let pair = ca.serving(&["127.0.0.1"]);
    install.secret("serving", [("tls.crt", read(&pair.cert)), ("tls.key", read(&pair.key))]).await;
    let running = install.run(&["tls.secretName=serving"]).await;
    let admin = Client::new(running.client.port, &ca.cert).with_certificate(&virtual_cluster().await.cluster.admin);
    assert_eq!(admin.whoami().await.unwrap()["username"], "admin");
    assert!(!running.pod.volume("vcluster").join("server-ca.key").exists());
}

#[tokio::test]
async fn impersonation_works_without_the_front_proxy_key() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let running = install.run(&["identity=impersonate"]).await;
    let admin = running.client.with_certificate(&virtual_cluster().await.cluster.admin);
    assert_eq!(admin.whoami().await.unwrap()["username"], "admin");
    assert!(!running.pod.volume("vcluster").join("front-proxy-client.key").exists());
}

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

        // These stand for the port-forward or the route, and for the system's trust in a terminating ingress.
        let (server, ca) = (running.client.url(), api.cluster.ca.cert.to_str().unwrap());
        let mut args = vec!["auth", "whoami", "--output=jsonpath={..username}", "--server", &server];
        args.extend(["--tls-server-name", host]);
        args.extend(["--certificate-authority", ca].iter().filter(|_| values.contains(&"ingress.mode=terminate")));
        assert_eq!(Kubectl::new(scratch_file("kubeconfig", kubeconfig)).run(&args).await, user);
    }
}

#[tokio::test]
async fn the_values_for_vcluster_lead_to_the_proxy_and_the_proxy_past_itself() {
    let (host, install) = (host_cluster().await, Install::beside_vcluster("server-ca", "client-ca").await);
    install.helm(&[]).await;
    let proxy = install.pod().await.pod;
    let with_labels = async |labels: Value| {
        let template = json!({"metadata": {"labels": labels}, "spec": proxy["spec"]});
        LocalPod::admit(host, &install.namespace, &template).await.pod
    };
    let vcluster = with_labels(json!({"app": "vcluster", "release": VCLUSTER})).await;
    // A tenant's pod reaches the host with any label but this one.
    let mut copied = proxy["metadata"]["labels"].clone();
    copied.as_object_mut().unwrap().remove("release");
    with_labels(copied).await;

    let values = fs::read_to_string(repository("deploy/vcluster/pods-through-proxy.yaml")).unwrap();
    let values: Value = serde_saphyr::from_str(&values.replace("my-vcluster", VCLUSTER)).unwrap();
    for (service, only) in [
        (values["controlPlane"]["service"].clone(), &proxy),
        (install.object("/api/v1", "services/vestibule").await, &proxy),
        (install.object("/api/v1", "services/vestibule-upstream").await, &vcluster),
    ] {
        let labels = service["spec"]["selector"].as_object().unwrap().iter();
        let selector: Vec<_> = labels.map(|(key, value)| format!("{key}%3D{}", text(value))).collect();
        let pods = install.object("/api/v1", &format!("pods?labelSelector={}", selector.join(","))).await;
        let names: Vec<_> = items(&pods["items"]).map(|pod| &pod["metadata"]["name"]).collect();
        assert_eq!(names, [&only["metadata"]["name"]]);
    }
    assert_eq!(proxy["spec"]["containers"][0]["ports"][0]["containerPort"], 8443, "vcluster's targetPort");
}

#[tokio::test]
async fn every_option_is_accepted() {
    define("gateway.networking.k8s.io", "v1alpha2", "TLSRoute").await;
    define("monitoring.coreos.com", "v1", "ServiceMonitor").await;
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let options = [
        "ingress.enabled=true,ingress.host=a.example.com,ingress.mode=terminate,ingress.secretName=a,ingress.className=a",
        "gateway.enabled=true,gateway.host=b.example.com,gateway.parentRefs[0].name=edge,tls.extraNames={c.example.com}",
        "autoscaling.enabled=true,serviceMonitor.enabled=true,serviceMonitor.labels.release=prometheus",
        "networkPolicy.enabled=true,networkPolicy.apiFrom[0].ipBlock.cidr=10.0.0.0/8",
        "networkPolicy.metricsFrom[0].ipBlock.cidr=10.0.0.0/8,networkPolicy.extraEgress[0].ports[0].port=80",
        "hostFallback.enabled=true,hostFallback.allowUsers={alice},hostFallback.audiences={team-a}",
        "trustedProxies={10.0.0.0/8,fd00::/8},log.access=true,env.VESTIBULE_MAX_STREAMS=1000000",
        "terminationGracePeriodSeconds=90,image.repository=a.example.com:5000/vestibule",
        "image.pullSecrets[0].name=a,nodeSelector.a=b,tolerations[0].operator=Exists,podLabels.a=b,podAnnotations.a=b",
    ];
    let running = install.run(&options).await;
    for name in ["a.example.com", "b.example.com", "c.example.com"] {
        running.client.with_server_name(name).get("/version").await.expect(200);
    }
    assert_eq!(running.pod.pod["spec"]["terminationGracePeriodSeconds"], 90);
    let groups = running.pod.exec("vestibule", &["printenv", "VESTIBULE_HOST_ALLOW_GROUPS"]).await;
    assert_eq!(groups.code, Some(1), "a list of users replaces the default group");

    let ingress = install.object("/apis/networking.k8s.io/v1", "ingresses/vestibule").await;
    assert_eq!(ingress["spec"]["tls"], json!([{"hosts": ["a.example.com"], "secretName": "a"}]));
    assert_eq!(ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"], "0");
    let route = install.object("/apis/gateway.networking.k8s.io/v1alpha2", "tlsroutes/vestibule").await;
    assert_eq!(route["spec"]["rules"], json!([{"backendRefs": [{"name": "vestibule", "port": 443}]}]));
    install.object("/apis/autoscaling/v2", "horizontalpodautoscalers/vestibule").await;
    install.object("/apis/networking.k8s.io/v1", "networkpolicies/vestibule").await;
    install.object("/apis/monitoring.coreos.com/v1", "servicemonitors/vestibule").await;
}

#[tokio::test]
async fn bad_values_are_refused_with_their_cause() {
    for (values, cause) in [
        ("vcluster.name=", "add --set vcluster.name=NAME"),
        ("vcluster.nmae=a", "nmae"),
        ("ingress.enabled=true", "ingress.host is empty"),
        ("ingress.enabled=true,ingress.host=https://a", "/ingress/host"),
        ("ingress.enabled=true,ingress.host=a,ingress.secretName=a", "ingress.mode=terminate"),
        ("gateway.enabled=true,gateway.host=a", "gateway.parentRefs is empty"),
        ("tls.secretName=a,tls.extraNames={a}", "keep one of them"),
        ("image.repository=a.example.com:5000/vestibule:1", "image.tag"),
        ("trustedProxies={everyone}", "/trustedProxies/0"),
    ] {
        let refusal = helm(&["template", "--set", values]).await;
        assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{values}: {}", refusal.stderr);
    }
}

#[tokio::test]
async fn the_chart_passes_lint_and_names_this_release() {
    let mut lint = command(Tool::Helm.path());
    lint.args(["lint", "--strict", "--set=vcluster.name=a"]).arg(repository("deploy/helm/vestibule"));
    let lint = output(lint, b"").await;
    assert_eq!(lint.code, Some(0), "{}", lint.stdout);
    assert!(helm(&["template"]).await.stdout.contains(concat!("image: \"vestibule:", env!("CARGO_PKG_VERSION"), "\"")));
}

/// A namespace of the host that holds what vcluster leaves there.
struct Install {
    namespace: String,
}

struct Running {
    pod: LocalPod,
    client: Client,
    notes: String,
    _process: Process,
    _ports: [Port; 2],
}

impl Install {
    async fn beside_vcluster(server_ca: &str, client_ca: &str) -> Self {
        let (host, cluster) = (host_cluster().await, &virtual_cluster().await.cluster);
        let install = Self { namespace: node::namespace(host, "restricted").await };
        let certs = [
            (&*format!("{server_ca}.crt"), &cluster.ca.cert),
            (&*format!("{server_ca}.key"), &cluster.ca.key),
            (&*format!("{client_ca}.crt"), &cluster.ca.cert),
            ("front-proxy-client.crt", &cluster.front_proxy.cert),
            ("front-proxy-client.key", &cluster.front_proxy.key),
            ("sa.key", &cluster.signing_key.private),
        ];
        install.secret(&format!("{VCLUSTER}-certs"), certs.map(|(key, file)| (key, read(file)))).await;

        let data = |file| STANDARD.encode(read(file));
        let user =
            json!({"client-certificate-data": data(&cluster.admin.cert), "client-key-data": data(&cluster.admin.key)});
        let server = json!({"server": "https://localhost:8443", "certificate-authority-data": data(&cluster.ca.cert)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "vcluster",
            "clusters": [{"name": "kubernetes", "cluster": server}],
            "users": [{"name": "admin", "user": user}],
            "contexts": [{"name": "vcluster", "context": {"cluster": "kubernetes", "user": "admin"}}],
        });
        install.secret(&format!("vc-{VCLUSTER}"), [("config", kubeconfig.to_string())]).await;
        let config = format!("networking:\n  advanced:\n    clusterDomain: {DOMAIN}\n");
        install.secret(&format!("vc-config-{VCLUSTER}"), [("config.yaml", config)]).await;
        let service = json!({"metadata": {"name": VCLUSTER}, "spec": {"ports": [{"port": 443}]}});
        host.admin.create(&format!("/api/v1/namespaces/{}/services", install.namespace), &service).await;
        install
    }

    async fn secret<const N: usize>(&self, name: &str, data: [(&str, String); N]) {
        let secret = json!({"metadata": {"name": name}, "stringData": Value::from_iter(data)});
        host_cluster().await.admin.create(&format!("/api/v1/namespaces/{}/secrets", self.namespace), &secret).await;
    }

    /// Installs the chart, and returns its notes. A warning of the apiserver counts as a failure.
    async fn helm(&self, values: &[&str]) -> String {
        let kubeconfig = scratch_file("kubeconfig", read(&host_cluster().await.admin.kubeconfig()));
        let mut args = vec!["install", "--namespace", &self.namespace, "--kubeconfig", kubeconfig.to_str().unwrap()];
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        let installed = helm(&args).await;
        assert_eq!((installed.code, installed.stderr.as_str()), (Some(0), ""));
        installed.stdout
    }

    /// Installs the chart and starts its pod. Only the addresses differ from a real one's.
    async fn run(&self, values: &[&str]) -> Running {
        let (api, ports) = (virtual_cluster().await, [Port::reserve(), Port::reserve()]);
        let listen = format!("listen.address=127.0.0.1,listen.port={},listen.adminPort={}", ports[0], ports[1]);
        let notes = self.helm(&[values, &[&listen, &format!("vcluster.url={}", api.admin.url())]].concat()).await;
        let pod = self.pod().await;
        let process = pod.start("vestibule").await;
        Running { pod, client: api.cluster.client(ports[0].number()), notes, _process: process, _ports: ports }
    }

    async fn pod(&self) -> LocalPod {
        let deployment = self.object("/apis/apps/v1", "deployments/vestibule").await;
        LocalPod::admit(host_cluster().await, &self.namespace, &deployment["spec"]["template"]).await
    }

    async fn object(&self, api: &str, name: &str) -> Value {
        get(&host_cluster().await.admin, &format!("{api}/namespaces/{}/{name}", self.namespace)).await
    }

    async fn cluster_roles(&self) -> Value {
        let roles = get(&host_cluster().await.admin, "/apis/rbac.authorization.k8s.io/v1/clusterroles").await;
        let ours = |role: &&Value| role["metadata"]["annotations"]["meta.helm.sh/release-namespace"] == self.namespace;
        items(&roles["items"]).filter(ours).cloned().collect()
    }
}

async fn helm(args: &[&str]) -> Output {
    let mut helm = command(Tool::Helm.path());
    helm.args([args[0], "vestibule"]).arg(repository("deploy/helm/vestibule"));
    helm.arg(format!("--set=vcluster.name={VCLUSTER}")).args(&args[1..]);
    output(helm, b"").await
}

/// Teaches the host a kind, without its schema.
async fn define(group: &str, version: &str, kind: &str) {
    let (host, plural) = (host_cluster().await, format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    host.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;
    wait_until("discovery of a new kind", || async { host.admin.get("/apis").await.text().contains(group) }).await;
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}
