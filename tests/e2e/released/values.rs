//! The first release's chart values, against what its chart made of them.

use std::collections::BTreeMap;

use lab::{Ca, Tool, command};
use serde_json::Value;

use super::stored::fixture;
use crate::cli::{read, succeeds};
use crate::support::repository;

/// The variables that the chart has come to set by itself.
const NEWER_VARIABLES: [&str; 3] = ["POD_IP", "VESTIBULE_ALLOW_LISTS_FILE", "VESTIBULE_MEMORY_BUDGET"];
/// The values whose ingress terminates TLS, so that `helm template` must be given its CA.
const TERMINATING: &str = "every-key";

#[tokio::test]
async fn values_pass_the_schema_and_give_the_same_settings_and_objects() {
    for files in [&["defaults"][..], &["every-key"], &["every-key", "other-choices"]] {
        let case = files[files.len() - 1];
        let (mut then, mut now) =
            (objects(&read(fixture(&format!("chart/{case}.rendered.yaml")))), render(files).await);
        // An ingress that terminates TLS has gained the CA to verify the proxy with.
        assert_eq!(now.remove("Secret/vestibule-ingress-ca").is_some(), case == TERMINATING);
        let lists = now.remove("ConfigMap/vestibule-allow-lists");
        assert_eq!(then.keys().collect::<Vec<_>>(), now.keys().collect::<Vec<_>>(), "{case}");

        let mut settings = take_variables(&mut now);
        settings.extend(lists.iter().flat_map(as_variables));
        settings.retain(|name, _| !NEWER_VARIABLES.contains(&name.as_str()));
        // The certificate has gained the pod's address.
        settings.entry("VESTIBULE_TLS_SAN".into()).and_modify(|names| *names = names.replace(",$(POD_IP)", ""));
        let mut old_settings = take_variables(&mut then);
        // The usual domain adds no audience.
        old_settings.retain(|name, value| name != "VESTIBULE_CLUSTER_DOMAIN" || value != "cluster.local");
        assert_eq!(settings, old_settings, "{case}");
        for (name, old) in &then {
            assert!(keeps(&now[name], old), "{case}: {name} was {old:#}\nand is {:#}", now[name]);
        }
    }
}

async fn render(files: &[&str]) -> BTreeMap<String, Value> {
    let mut helm = command(Tool::Helm.path());
    helm.args(["template", "vestibule"]).arg(repository("deploy/helm/vestibule"));
    helm.args(["--namespace=tenants", "--api-versions=gateway.networking.k8s.io/v1alpha2/TLSRoute"]);
    for file in files {
        helm.arg("--values").arg(fixture(&format!("chart/{file}.yaml")));
    }
    if files.last() == Some(&TERMINATING) {
        helm.arg(format!("--set-file=ingress.caBundle={}", Ca::new("vcluster").cert.display()));
    }
    objects(&succeeds(helm).await.stdout)
}

/// By `Kind/name`.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let named = |object: Value| (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), object);
    serde_saphyr::from_multiple(yaml).unwrap().into_iter().map(named).collect()
}

fn take_variables(objects: &mut BTreeMap<String, Value>) -> BTreeMap<String, String> {
    let deployment = objects.get_mut("Deployment/vestibule").unwrap();
    let variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"].take();
    let pair = |variable: &Value| (text(&variable["name"]), text(&variable["value"]));
    variables.as_array().unwrap().iter().map(pair).collect()
}

/// The host's allow lists have moved from variables into a file.
fn as_variables(map: &Value) -> Vec<(String, String)> {
    let lists: BTreeMap<String, Vec<String>> = serde_saphyr::from_str(&text(&map["data"]["host.yaml"])).unwrap();
    let variable = |key: &str| key.replace("hostAllow", "VESTIBULE_HOST_ALLOW_").to_uppercase();
    lists.iter().map(|(key, names)| (variable(key), names.join(","))).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Whether `new` has all that `old` has. It may have more members and items.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => old.iter().all(|old| new.iter().any(|new| keeps(new, old))),
        _ => new == old,
    }
}
