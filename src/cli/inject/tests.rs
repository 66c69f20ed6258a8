//! Manifests as people save them, before and after injection.

use serde_json::json;

use serde_json::Value;

use super::manifests::*;
use super::pod::Settings;
use super::sidecar;
use crate::config::ACCOUNT_DIR;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: old\nspec:\n  containers:\n  - name: main\n";
const OTHER: &str = "# As saved.\napiVersion:   v1\nkind: ConfigMap\ndata: {9000: 'a', mode: 0644, far: .inf}  # odd\n";

fn run(input: impl AsRef<[u8]>, settings: &Settings) -> String {
    inject(input.as_ref(), settings).unwrap().manifests
}

fn pod(spec: Value) -> String {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "old"}, "spec": spec}).to_string()
}

fn spec_after(spec: Value, settings: &Settings) -> Value {
    serde_json::from_str::<Value>(&run(pod(spec), settings)).unwrap()["spec"].take()
}

fn only(container: &str) -> Settings {
    Settings { containers: vec![container.into()], ..Settings::default() }
}

fn classic() -> Settings {
    Settings { classic: true, ..Settings::default() }
}

#[test]
fn other_documents_and_leading_comments_keep_their_bytes() {
    let (before, after) = (format!("{OTHER}--- # pod\n\n# Why.\n"), format!("---\n---\n{OTHER}---\n# The end"));
    let output = run(format!("{before}{POD}{after}"), &Settings::default());
    assert_eq!(output, format!("{before}{}{after}", run(POD, &Settings::default())));
    assert!(output.contains("name: vestibule\n"));
}

#[test]
fn files_work_however_they_were_saved() {
    let clean = format!("---\n{POD}---\n{OTHER}");
    let expected = run(&clean, &Settings::default());
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(run(windows(&clean), &Settings::default()), windows(&expected));
    assert_eq!(run(windows(&clean).repeat(2), &Settings::default()), windows(&expected).repeat(2));
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect();
        assert_eq!(run(utf16, &Settings::default()), expected);
    }
    for variant in [POD.trim_end(), &format!("{POD}...\n")] {
        assert_eq!(run(variant, &Settings::default()), run(POD, &Settings::default()));
    }
}

#[test]
fn json_stays_json_also_in_a_stream() {
    let (other, old) = ("{ \"kind\" : \"Secret\" }\n", pod(json!({"containers": [{"name": "main"}]})));
    let output = run(format!("{other}{old}\n{other}"), &Settings::default());
    let injected = output.strip_prefix(other).unwrap().strip_suffix(other).unwrap();
    assert_eq!(serde_json::from_str::<Value>(injected).unwrap()["spec"]["initContainers"][0]["name"], "vestibule");
    assert_eq!(injected.lines().count(), 1);
}

#[test]
fn a_second_run_changes_nothing_but_a_given_image() {
    for settings in [Settings::default(), classic()] {
        let once = run(POD, &settings).replace("384Mi", "1Gi # tuned");
        assert_eq!(run(&once, &settings), once);
        let upgraded = run(&once, &Settings { image: Some("mine:2".into()), ..settings });
        assert_eq!(upgraded.replace("\"mine:2\"", "mine:2").matches("image: mine:2").count(), 1);
        assert!(upgraded.contains("memory: 1Gi\n"));
    }
}

#[test]
fn lists_are_searched_and_lookalike_kinds_are_not() {
    let template = json!({"spec": {"template": {"spec": {"containers": [{"name": "main"}]}}}});
    let typed = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [template]});
    let mut foreign = template.clone();
    (foreign["apiVersion"], foreign["kind"]) = (json!("batch.example.com/v1"), json!("Job"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [typed, foreign, null]});
    let injection = inject(list.to_string().as_bytes(), &Settings::default()).unwrap();
    let reports: Vec<_> = injection.reports.iter().map(Report::to_string).collect();
    assert_eq!(reports, ["deployment/: added the sidecar for main"]);
    assert_eq!(serde_json::from_str::<Value>(&injection.manifests).unwrap()["items"][1], foreign);
}

#[test]
fn a_kind_under_an_older_name_gets_the_sidecar_and_its_current_version_is_named() {
    let template = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
    for (version, kind, advice) in [
        ("extensions/v1beta1", "Deployment", Some("apps/v1, which needs spec.selector")),
        ("apps/v1beta2", "DaemonSet", Some("apps/v1, which needs spec.selector")),
        ("apps/v1alpha1", "PetSet", Some("apps/v1 and kind: StatefulSet, which needs spec.selector")),
        ("extensions/v1beta1", "Job", Some("batch/v1")),
        ("batch/v1beta1", "CronJob", Some("batch/v1")),
        ("batch/v2alpha1", "ScheduledJob", Some("batch/v1 and kind: CronJob")),
        ("v1", "DeploymentConfig", Some("apps.openshift.io/v1")),
        ("argoproj.io/v1alpha1", "Rollout", None),
        ("batch/v1", "Job", None),
    ] {
        let is_scheduled = matches!(kind, "CronJob" | "ScheduledJob");
        let spec = if is_scheduled { json!({"jobTemplate": {"spec": template}}) } else { template.clone() };
        let input = json!({"apiVersion": version, "kind": kind, "spec": spec}).to_string();
        let injection = inject(input.as_bytes(), &Settings::default()).unwrap();
        let report = injection.reports[0].to_string();
        assert!(injection.reports[0].added_sidecar() && injection.manifests.contains(version), "{report}");
        assert_eq!(report.split_once("write apiVersion: ").map(|(_, advice)| advice), advice);
    }
}

#[test]
fn a_containers_own_token_and_apiserver_pass_to_the_sidecar() {
    let host = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "api.example.com"});
    let mount = json!({"name": "own", "mountPath": "/run/secrets/kubernetes.io/serviceaccount/"});
    let container = json!({"name": "main", "env": [host], "volumeMounts": [mount]});
    let before = json!({"automountServiceAccountToken": false, "containers": [container, {"name": "tokenless"}]});
    let spec = spec_after(before, &Settings::default());
    let (proxy, main) = (&spec["initContainers"][0], &spec["containers"][0]);
    assert_eq!(proxy["env"].as_array().unwrap().last(), Some(&host));
    assert_eq!(proxy["volumeMounts"][0], json!({"name": "own", "mountPath": ACCOUNT_DIR}));
    assert_eq!(main["env"].as_array().unwrap().len(), 2);
    assert_eq!(main["volumeMounts"][1], json!({"name": "own", "mountPath": sidecar::MOVED_ACCOUNT_DIR}));
    assert_eq!(spec["containers"][1], json!({"name": "tokenless"}));
    assert!(!spec["volumes"].to_string().contains("serviceAccountToken"));
}

#[test]
fn variables_that_the_apiservers_address_refers_to_go_with_it() {
    let node = json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}});
    let name = json!({"name": "NAME", "value": "$(POD_IP).example"});
    let host = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "$(NAME)"});
    let env = json!([node, {"name": "OTHER", "value": "a"}, name, host]);
    let spec = spec_after(json!({"containers": [{"name": "main", "env": env}]}), &Settings::default());
    assert!(spec["initContainers"][0]["env"].as_array().unwrap().ends_with(&[node, name, host]));
    assert_eq!(spec["containers"][0]["env"].as_array().unwrap().len(), 5);
}

#[test]
fn other_documents_pass_even_if_json_could_not_hold_them() {
    for data in ["{null: a, ~: b}", "{a: !!binary /w==}", "{[a]: b}"] {
        let other = format!("apiVersion: v1\ndata: {data}\nkind: ConfigMap\n");
        assert_eq!(run(&other, &Settings::default()), other);
    }
}

#[test]
fn only_a_kubeconfig_that_is_named_counts_as_a_bypass() {
    for (argument, bypasses) in [("exec old --master https://a", true), ("--kubeconfig=", false), ("-master=''", false)]
    {
        let container = json!({"name": "a", "args": [argument], "env": [{"name": "KUBECONFIG", "value": ""}]});
        let injection = inject(pod(json!({"containers": [container]})).as_bytes(), &Settings::default()).unwrap();
        assert_eq!(injection.reports[0].to_string().contains("bypass"), bypasses, "{argument}");
    }
}

#[test]
fn ports_that_the_pod_mentions_are_avoided() {
    let container = json!({"name": "main", "args": ["--listen=:17443"], "ports": [{"containerPort": 17090}]});
    let spec = spec_after(json!({"containers": [container]}), &Settings::default());
    assert_eq!(spec["containers"][0]["env"][1]["value"], "17444");
    assert_eq!(spec["initContainers"][0]["ports"][0]["containerPort"], 17091);
}

#[test]
fn only_named_containers_change() {
    let before = json!({"initContainers": [{"name": "migrate"}], "containers": [{"name": "main"}]});
    let spec = spec_after(before, &only("migrate"));
    assert_eq!(spec["initContainers"][0]["name"], "vestibule");
    assert_eq!(spec["initContainers"][1]["env"][0]["value"], "127.0.0.1");
    assert_eq!(spec["containers"], json!([{"name": "main"}]));
}

#[test]
fn a_classic_sidecar_comes_first_but_is_not_kubectls_default() {
    let output: Value = serde_saphyr::from_str(&run(POD, &classic())).unwrap();
    assert_eq!(output["spec"]["containers"][0]["name"], "vestibule");
    assert_eq!(output["spec"]["containers"][0].get("restartPolicy"), None);
    assert_eq!(output["metadata"]["annotations"], json!({"kubectl.kubernetes.io/default-container": "main"}));
}

#[test]
fn what_the_sidecar_cannot_serve_is_reported() {
    for (spec, report) in [
        (json!({"automountServiceAccountToken": false, "containers": [{"name": "a"}]}), "no service account token"),
        (json!({"os": {"name": "windows"}, "containers": [{"name": "a"}]}), "Windows"),
        (json!(null), "no pod spec"),
        (json!({"containers": [{"name": "a", "args": ["-kubeconfig=/k"]}]}), "a names a kubeconfig"),
    ] {
        let input = pod(spec);
        let injection = inject(input.as_bytes(), &Settings::default()).unwrap();
        assert!(injection.reports[0].to_string().contains(report), "{}", injection.reports[0]);
        assert_eq!(injection.manifests != input, injection.reports[0].added_sidecar());
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let with = |container: Value| pod(json!({"containers": [container, {"name": "b"}]}));
    let token_file = json!([{"name": "t", "mountPath": format!("{}/token", ACCOUNT_DIR)}]);
    let port = Settings { port: Some(80), ..Settings::default() };
    for (input, settings, cause) in [
        (String::from(" \n"), Settings::default(), "it is empty"),
        (format!("{OTHER}---\n# c\nkey: [secret\n"), Settings::default(), "starts on line 7"),
        (format!("{OTHER}---\na: b\nc: d: e\n"), Settings::default(), "line 7, column"),
        (format!("{POD}    env: {{{{ include x }}}}\n  {{{{- end }}}}\n"), Settings::default(), "render the template"),
        (POD.into(), only("mian"), "one of [main]"),
        (with(json!({"name": "a", "env": {"A": "b"}})), Settings::default(), "pod/old: env is not a list"),
        (with(json!("a")), Settings::default(), "containers is not a list of objects"),
        (with(json!({"name": "vestibule"})), Settings::default(), "which is taken"),
        (with(json!({"name": "a", "volumeMounts": token_file})), Settings::default(), "by itself"),
        (with(json!({"name": "a", "env": [{"name": "KUBERNETES_SERVICE_PORT"}]})), Settings::default(), "differently"),
        (with(json!({"name": "a", "ports": [{"containerPort": 80}]})), port, "another --port"),
        (format!("{POD}  restartPolicy: Never\n"), classic(), "never complete"),
    ] {
        let error = inject(input.as_bytes(), &settings).err().expect(cause).to_string();
        assert!(error.contains(cause) && !error.contains("[secret"), "{error}");
    }
}
