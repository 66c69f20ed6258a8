//! Runs a pod's containers on this machine with the variables and volumes that a kubelet would give them.
//!
//! Each process gets a mount namespace of its own, so that paths such as the service account's are the real ones.
//! That needs Linux, and the right to create a user namespace.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{ApiServer, Client, Output, Process, command, scratch_dir, unique, wait_until};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{VESTIBULE, output};

const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const AUTOMOUNT: &str = "kube-api-access";
/// Takes triples of source, target and mode, then `--` and a command.
const ENTER: &str = r#"set -e
    mount -t tmpfs tmpfs /var/run
    while [ "$1" != -- ]; do
        mkdir -p "$2"
        mount --bind -o "$3" "$1" "$2"
        shift 3
    done
    shift
    exec "$@""#;

/// A namespace as a controller manager would leave it, with this pod security profile enforced.
pub async fn namespace(api: &ApiServer, profile: &str) -> String {
    let name = unique("pods");
    let labels = json!({"pod-security.kubernetes.io/enforce": profile, "pod-security.kubernetes.io/warn": profile});
    api.admin.create("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).await;
    let ca = fs::read_to_string(&api.cluster.ca.cert).unwrap();
    let root_ca = json!({"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": ca}});
    api.admin.create(&format!("/api/v1/namespaces/{name}/configmaps"), &root_ca).await;
    api.service_account(&name, "default").await;
    name
}

pub struct LocalPod {
    pub pod: Value,
    api: &'static ApiServer,
    namespace: String,
    volumes: PathBuf,
    service_links: BTreeMap<String, String>,
}

impl LocalPod {
    /// Has `api` admit a pod of this template, and fills its volumes.
    pub async fn admit(api: &'static ApiServer, namespace: &str, template: &Value) -> Self {
        let mut manifest = template.clone();
        manifest["metadata"]["name"] = json!(unique("pod"));
        let mut pod = api.admin.create(&format!("/api/v1/namespaces/{namespace}/pods"), &manifest).await;
        automount(&mut pod["spec"]);
        let service_links = service_links(api, namespace, pod["spec"]["enableServiceLinks"] == true).await;
        let local = Self { pod, api, namespace: namespace.into(), volumes: scratch_dir("volumes"), service_links };
        local.refresh_volumes().await;
        local
    }

    /// Swaps in new contents and a new token, and removes the old ones.
    pub async fn refresh_volumes(&self) {
        for volume in items(&self.pod["spec"]["volumes"]) {
            let dir = self.volume(text(&volume["name"]));
            fs::create_dir_all(&dir).unwrap();
            let mut files = Vec::new();
            for source in items(&volume["projected"]["sources"])
                .chain(volume.get("secret").or(volume.get("configMap")).map(|_| volume))
            {
                files.extend(self.project(source).await);
            }
            if !files.is_empty() {
                write_atomically(&dir, &files);
            }
        }
    }

    pub fn volume(&self, name: &str) -> PathBuf {
        self.volumes.join(name)
    }

    /// Starts a container of our image, runs its postStart hook, and waits for its probes.
    pub async fn start(&self, name: &str) -> Process {
        let container = self.container(name);
        let words: Vec<_> = ["vestibule"].into_iter().chain(items(&container["args"]).map(text)).collect();
        let process = Process::spawn(name, self.command(name, &words));
        let hook: Vec<_> = items(&container["lifecycle"]["postStart"]["exec"]["command"]).map(text).collect();
        if !hook.is_empty() {
            self.run(name, &hook).await;
        }
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"].iter().filter_map(|key| container.get(key)) {
            let (path, port) = (text(&probe["httpGet"]["path"]), &probe["httpGet"]["port"]);
            let named = items(&container["ports"]).find(|declared| declared["name"] == *port);
            let port = named.map_or(port, |declared| &declared["containerPort"]);
            wait_until(&format!("200 from {path}"), || async {
                process.assert_running();
                answers_ok(port, path).await.unwrap_or(false)
            })
            .await;
        }
        process
    }

    /// Runs a command in a container, expects success, and returns its standard output.
    pub async fn run(&self, container: &str, words: &[&str]) -> String {
        let output = self.exec(container, words).await;
        assert_eq!(output.code, Some(0), "{words:?}: {}{}", output.stdout, output.stderr);
        output.stdout
    }

    pub async fn exec(&self, container: &str, words: &[&str]) -> Output {
        output(self.command(container, words), b"").await
    }

    fn command(&self, container: &str, words: &[&str]) -> Command {
        let container = self.container(container);
        let mut unshare = command("unshare");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", ENTER, "sh"]);
        // The others belong to programs that no test runs.
        for mount in
            items(&container["volumeMounts"]).filter(|mount| text(&mount["mountPath"]).starts_with("/var/run/"))
        {
            assert!(mount.get("subPath").is_none(), "a subPath would miss updates");
            let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
            unshare.arg(self.volume(text(&mount["name"]))).args([text(&mount["mountPath"]), mode]);
        }
        let path = format!("{}:{}", Path::new(VESTIBULE).parent().unwrap().display(), env::var("PATH").unwrap());
        unshare.arg("--").args(words).env("PATH", path).envs(self.variables(container));
        unshare
    }

    fn variables(&self, container: &Value) -> BTreeMap<String, String> {
        let mut variables = self.service_links.clone();
        for entry in items(&container["env"]) {
            let expand = |value: String, (name, known): (&String, &String)| value.replace(&format!("$({name})"), known);
            let value = match entry["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some(field) => self.field(field),
                None => variables.iter().fold(text(&entry["value"]).to_owned(), expand),
            };
            variables.insert(text(&entry["name"]).into(), value);
        }
        variables
    }

    async fn project(&self, source: &Value) -> Vec<(String, Vec<u8>)> {
        if let Some(token) = source.get("serviceAccountToken") {
            let account = self.pod["spec"]["serviceAccountName"].as_str().unwrap_or("default");
            let minted = self.api.pod_token(&self.namespace, account, text(&self.pod["metadata"]["name"])).await;
            return vec![(text(&token["path"]).into(), minted.into())];
        }
        if let Some(downward) = source.get("downwardAPI") {
            let file =
                |item: &Value| (text(&item["path"]).into(), self.field(text(&item["fieldRef"]["fieldPath"])).into());
            return items(&downward["items"]).map(file).collect();
        }
        let (resource, source) = source.get("secret").map_or(("configmaps", &source["configMap"]), |s| ("secrets", s));
        let name = text(source.get("secretName").unwrap_or(&source["name"]));
        let path = format!("/api/v1/namespaces/{}/{resource}/{name}", self.namespace);
        if source["optional"] == true && self.api.admin.get(&path).await.status == 404 {
            return Vec::new();
        }
        let data = get(&self.api.admin, &path).await;
        let content = |key: &str| {
            let value = data["data"][key].as_str().unwrap_or_else(|| panic!("{resource}/{name} has no key {key}"));
            if resource == "secrets" { STANDARD.decode(value).unwrap() } else { value.into() }
        };
        match source.get("items") {
            Some(chosen) => {
                items(chosen).map(|item| (text(&item["path"]).into(), content(text(&item["key"])))).collect()
            }
            None => data["data"].as_object().unwrap().keys().map(|key| (key.clone(), content(key))).collect(),
        }
    }

    fn field(&self, path: &str) -> String {
        match path {
            "status.podIP" => "127.0.0.1".into(),
            "metadata.namespace" => self.namespace.clone(),
            other => panic!("the field {other} is not known here"),
        }
    }

    fn container(&self, name: &str) -> &Value {
        let spec = &self.pod["spec"];
        let mut all = items(&spec["initContainers"]).chain(items(&spec["containers"]));
        all.find(|container| container["name"] == name).unwrap_or_else(|| panic!("no container {name}"))
    }
}

/// What the ServiceAccount admission plugin, which the lab turns off, does for ordinary containers.
fn automount(spec: &mut Value) {
    if spec["automountServiceAccountToken"] == false {
        return;
    }
    let push = |list: &mut Value, entry| *list = items(list).cloned().chain([entry]).collect();
    let sources = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    push(&mut spec["volumes"], json!({"name": AUTOMOUNT, "projected": {"sources": sources}}));
    for container in spec["containers"].as_array_mut().unwrap() {
        if !items(&container["volumeMounts"]).any(|mount| mount["mountPath"] == ACCOUNT_DIR) {
            push(
                &mut container["volumeMounts"],
                json!({"name": AUTOMOUNT, "mountPath": ACCOUNT_DIR, "readOnly": true}),
            );
        }
    }
}

async fn service_links(api: &ApiServer, namespace: &str, enabled: bool) -> BTreeMap<String, String> {
    let services = get(&api.admin, &format!("/api/v1/namespaces/{namespace}/services")).await;
    let mut links = BTreeMap::new();
    let mut link = |name: &str, host: &str, port: String| {
        let name = name.to_uppercase().replace('-', "_");
        links.insert(format!("{name}_PORT"), format!("tcp://{host}:{port}"));
        links.insert(format!("{name}_SERVICE_HOST"), host.to_owned());
        links.insert(format!("{name}_SERVICE_PORT"), port);
    };
    link("kubernetes", "127.0.0.1", api.port().to_string());
    for service in items(&services["items"]).filter(|service| enabled && service["spec"]["clusterIP"] != "None") {
        let spec = &service["spec"];
        link(text(&service["metadata"]["name"]), text(&spec["clusterIP"]), spec["ports"][0]["port"].to_string());
    }
    links
}

/// The kubelet's layout: each file is a link into `..data`, a link to the current generation.
fn write_atomically(dir: &Path, files: &[(String, Vec<u8>)]) {
    let (generation, previous) = (unique("..generation"), fs::read_link(dir.join("..data")).ok());
    fs::create_dir(dir.join(&generation)).unwrap();
    for (name, content) in files {
        fs::write(dir.join(&generation).join(name), content).unwrap();
        if previous.is_none() {
            symlink(Path::new("..data").join(name), dir.join(name)).unwrap();
        }
    }
    symlink(generation, dir.join("..data_tmp")).unwrap();
    fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    if let Some(previous) = previous {
        fs::remove_dir_all(dir.join(previous)).unwrap();
    }
}

async fn answers_ok(port: &Value, path: &str) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).await?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    Ok(reply.starts_with("HTTP/1.1 200"))
}

pub async fn get(client: &Client, path: &str) -> Value {
    client.get(path).await.expect(200).json()
}

pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
