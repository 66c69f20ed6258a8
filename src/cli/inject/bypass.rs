//! Spots a container that is told where the apiserver is, and so ignores the variables that lead to the sidecar.

use serde_json::Value;

/// Flags that name a kubeconfig or an apiserver, without the dashes and underscores in which programs differ.
const FLAGS: [&str; 14] = [
    "apiserver",
    "apiserverhost",
    "apiserverurl",
    "k8sapiserver",
    "kubeapiserver",
    "kubecfgfile",
    "kubeconfig",
    "kubeconfigfile",
    "kubeconfigpath",
    "kubemaster",
    "kubemasterurl",
    "kubernetesmaster",
    "master",
    "masterurl",
];
const VARIABLES: [&str; 2] = ["KUBECONFIG", "KUBERNETES_MASTER"];
/// The kubelet's other variables for the `kubernetes` Service, which keep its real address.
const SERVICE_LINKS: [&str; 2] = ["KUBERNETES_PORT", "KUBERNETES_PORT_443_TCP_ADDR"];
/// Settings that hold the Service's name without anyone connecting to it.
const HARMLESS: [&str; 5] = ["audience", "issuer", "no_proxy", "no-proxy", "kubernetes_service_host"];
const HANDLERS: [&str; 5] =
    ["/lifecycle/postStart", "/lifecycle/preStop", "/livenessProbe", "/readinessProbe", "/startupProbe"];

pub fn bypasses(container: &Value) -> bool {
    let handlers = HANDLERS.iter().filter_map(|handler| container.pointer(&format!("{handler}/exec/command")));
    let arguments = [&container["command"], &container["args"]].into_iter().chain(handlers).flat_map(items);
    // Split, because a shell's script is one argument.
    let words: Vec<_> = arguments.filter_map(Value::as_str).flat_map(str::split_whitespace).collect();
    let is_bypass = |(index, word): (usize, &&str)| match word.split_once('=') {
        Some((name, value)) if !name.contains("://") => is_set_to_bypass(name, value.trim_matches(['"', '\''])),
        _ if word.starts_with('-') => is_flag(word) && words.get(index + 1).is_none_or(|next| !is_empty(next)),
        _ => {
            let flag = index.checked_sub(1).map(|before| words[before]);
            names_service(word) && !flag.is_some_and(|flag| !flag.contains('=') && is_harmless(flag))
        }
    };
    words.iter().enumerate().any(is_bypass) || items(&container["env"]).any(is_bypassing_variable)
}

fn is_bypassing_variable(entry: &Value) -> bool {
    let name = entry["name"].as_str().unwrap_or_default();
    match entry["value"].as_str() {
        Some(value) => is_set_to_bypass(name, value),
        None => VARIABLES.contains(&name) && entry["valueFrom"].is_object(),
    }
}

fn is_set_to_bypass(name: &str, value: &str) -> bool {
    let leads_to_sidecar = value.contains("KUBERNETES_SERVICE_HOST");
    let is_known = is_flag(name) || VARIABLES.contains(&name);
    is_known && !value.is_empty() && !leads_to_sidecar || names_service(value) && !is_harmless(name)
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && FLAGS.contains(&word.replace(['-', '_'], "").to_lowercase().as_str())
}

fn is_empty(word: &str) -> bool {
    matches!(word, "''" | "\"\"")
}

fn is_harmless(name: &str) -> bool {
    HARMLESS.iter().any(|part| name.to_lowercase().contains(part))
}

/// Whether `text` has one of the names of the `kubernetes` Service, or a variable that holds its address.
fn names_service(text: &str) -> bool {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_service = |name: &str| {
        let mut labels = name.split('.');
        let is_qualified =
            matches!(labels.next(), Some("kubernetes" | "openshift")) && labels.next() == Some("default");
        is_qualified && matches!(labels.next(), None | Some("" | "svc"))
    };
    let lower = text.to_lowercase();
    // The bare name is too common a word, except as a URL's host.
    let mut hosts = lower.split("https://").skip(1).filter_map(|rest| rest.split(|c| !is_name(c)).next());
    hosts.any(|host| host == "kubernetes")
        || lower.split(|c| !is_name(c)).any(is_service)
        || text.split(|c| !is_name(c)).any(|name| SERVICE_LINKS.contains(&name))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn variable(name: &str, value: &str) -> Value {
        json!({"env": [{"name": name, "value": value}]})
    }

    #[test]
    fn every_way_to_name_the_apiserver_is_a_bypass() {
        for container in [
            json!({"args": ["--api=https://kubernetes.default.svc"]}),
            json!({"args": ["--api", "Kubernetes.Default.svc.k8s.example.:443"]}),
            json!({"args": ["--issuer=a", "https://kubernetes.default/api?watch=true"]}),
            json!({"args": ["--url=https://kubernetes:443"]}),
            json!({"args": ["--kube_master_url", "https://192.0.2.1"]}),
            json!({"args": ["--apiserver-host=https://192.0.2.1"]}),
            json!({"args": ["--url=https://$(KUBERNETES_PORT_443_TCP_ADDR)"]}),
            json!({"command": ["sh", "-c", "API='https://openshift.default.svc'; exec old"]}),
            json!({"command": ["sh", "-c", "KUBECONFIG=/k exec old"]}),
            json!({"livenessProbe": {"exec": {"command": ["curl", "https://kubernetes.default"]}}}),
            json!({"env": [{"name": "KUBERNETES_MASTER", "valueFrom": {"configMapKeyRef": {}}}]}),
            variable("KUBERNETES_MASTER", "https://192.0.2.1"),
            variable("SETTINGS", r#"{"host":"kubernetes.default.svc"}"#),
        ] {
            assert!(bypasses(&container), "{container}");
        }
    }

    #[test]
    fn a_name_that_nobody_connects_to_is_none() {
        for container in [
            json!({"args": ["--provider=kubernetes", "https://kubernetes.io", "--server=:8080"]}),
            json!({"args": ["--url=my-kubernetes.default.svc", "kubernetes.default.yaml"]}),
            json!({"args": ["--audience=https://kubernetes.default.svc", "--issuer", "https://kubernetes.default"]}),
            json!({"args": ["--master=https://$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)"]}),
            json!({"command": ["sh", "-c", "old --kubeconfig ''"]}),
            json!({"env": [{"name": "KUBECONFIG"}]}),
            variable("NO_PROXY", "localhost,kubernetes.default.svc"),
            variable("KUBERNETES_SERVICE_HOST", "kubernetes.default.svc"),
        ] {
            assert!(!bypasses(&container), "{container}");
        }
    }
}
