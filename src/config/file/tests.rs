//! Files that must be read, and files that must be refused.

use super::*;
use crate::config::{Authority, KubeSource};

fn parsed(clusters: &str) -> Result<Vec<ClusterConfig>, SetupError> {
    let self_issued = ServingConfig::Issued { authority: Authority::SelfIssued(None), names: Vec::new() };
    let serving = ServingConfig::resolve(&ClusterOptions::default(), &self_issued)?;
    let text = format!("apiVersion: vestibule/v1\nclusters:\n{clusters}");
    parse(Path::new("/etc/v/clusters.yaml"), &text, &serving, &ClusterOptions::default(), false)
}

#[test]
fn keys_left_out_take_the_flags_defaults_and_files_count_from_the_file() {
    let clusters = parsed("- name: a\n  kubeconfig: a.yaml\n  pathPrefix: x/a/\n  clusterDomain: k8s.x\n").unwrap();
    assert_eq!(clusters[0].upstream.source, KubeSource::File("/etc/v/a.yaml".into()));
    assert_eq!(clusters[0].path_prefix, "/x/a");
    assert_eq!(clusters[0].authentication.review_cache_ttl.as_secs(), 10);
    assert_eq!(clusters[0].authentication.domain_audiences, ["https://kubernetes.default.svc.k8s.x"]);
}

#[test]
fn an_unknown_key_is_reported_with_its_line_and_the_nearest_name() {
    assert_eq!(
        parsed("- name: a\n  kubeconfig: a\n  server-name: [a]\n").unwrap_err().to_string(),
        r#"/etc/v/clusters.yaml: line 5: unknown key "server-name". Fix: the nearest known key is "serverNames""#
    );
}

#[test]
fn errors_speak_of_keys_and_of_flags_only_where_there_is_no_key() {
    assert_eq!(
        parsed("- {name: a, kubeconfig: a, identity: front-proxy}").unwrap_err().fix,
        "set proxyClientCertFile and proxyClientKeyFile, or use identity: impersonate"
    );
    assert!(parsed("- {name: a, logLevel: debug}").unwrap_err().fix.ends_with("the flag --log-level"));
}

#[test]
fn other_spellings_mean_the_same() {
    let clean = parsed("- {name: a, kubeconfig: a, serverNames: [a.test], selfLinkNever: ['user:b']}").unwrap();
    let other = "- {name: a, kubeconfig: a, serverNames: A.test., selfLinkNever: 'user:b', tlsSan: }\n---\n";
    assert_eq!(parsed(other).unwrap(), clean);
}

const BLANKS: [&str; 9] = ["", " ~", " null", " ''", " ' '", " # to do", " []", " ['']", " [null]"];
const WIDENING: [&str; 13] = [
    "serverNames",
    "pathPrefix",
    "context",
    "upstreamUrl",
    "upstreamServerName",
    "identity",
    "serviceAccountKeyFile",
    "serviceAccountIssuer",
    "apiAudiences",
    "authenticationConfig",
    "oidcAllowExpression",
    "hostAudiences",
    "authenticators",
];

#[test]
fn a_blank_key_that_would_widen_trust_or_routing_is_named_with_its_line() {
    for key in WIDENING {
        for blank in BLANKS {
            let error = parsed(&format!("- name: a\n  {key}:{blank}\n  kubeconfig: a\n")).unwrap_err();
            assert_eq!(error.problem, format!("/etc/v/clusters.yaml: cluster \"a\": {key} is blank on line 4"));
        }
    }
    assert!(parsed("- {name: a, kubeconfig: a, serverName: }").unwrap_err().problem.contains("unknown key"));
}

#[test]
fn any_other_blank_key_is_a_missing_one() {
    let missing = parsed("- {name: a, kubeconfig: a}");
    for (key, _) in keys_and_flags::<ClusterOptions>() {
        if WIDENING.contains(&key.as_str()) || key == "kubeconfig" || key.contains("Allow") {
            continue;
        }
        for blank in BLANKS {
            assert_eq!(parsed(&format!("- name: a\n  {key}:{blank}\n  kubeconfig: a\n")), missing, "{key}:{blank}");
        }
    }
}

#[test]
fn anchors_and_names_that_look_like_numbers_are_read_as_written() {
    let file = "- &a {name: 1.20, kubeconfig: a, pathPrefix: /a, selfLink: }\n- {<<: *a, name: b, pathPrefix: /b}";
    let names: Vec<_> = parsed(file).unwrap().into_iter().map(|cluster| cluster.name).collect();
    assert_eq!(names, ["1.20", "b"]);
}

#[test]
fn only_an_explicit_empty_list_means_no_clusters() {
    assert_eq!(parsed("  []").unwrap(), []);
    assert!(parsed("").unwrap_err().fix.contains("clusters: []"));
}

#[test]
fn a_no_break_space_is_named_as_the_cause() {
    let error = parsed("- name: a\n  kubeconfig:\u{a0}a\n").unwrap_err();
    assert_eq!(error.problem, "/etc/v/clusters.yaml: line 4: has a no-break space");
}

#[test]
fn no_cluster_would_get_the_requests_for_a_removed_one() {
    for (one, other, is_apart) in [
        ("pathPrefix: /a", "pathPrefix: /a", false),
        ("pathPrefix: /a", "pathPrefix: /a/b", true),
        ("pathPrefix: /a", "pathPrefix: /a, serverNames: b.test", false),
        ("serverNames: a.test", "pathPrefix: /b, serverNames: a.test", true),
        ("pathPrefix: /a", "pathPrefix: /ab", true),
        ("pathPrefix: /a", "serverNames: b.test", true),
        ("pathPrefix: /a, serverNames: a.test", "pathPrefix: /a, serverNames: b.test", true),
        ("pathPrefix: /a, serverNames: a.test", "pathPrefix: /b, serverNames: a.test", true),
    ] {
        for (first, second) in [(one, other), (other, one)] {
            let file = format!("- {{name: a, kubeconfig: a, {first}}}\n- {{name: b, kubeconfig: b, {second}}}");
            match parsed(&file) {
                Ok(_) => assert!(is_apart, "{file}"),
                Err(error) => assert!(!is_apart && error.problem.contains("the same requests"), "{error}"),
            }
        }
    }
}

#[test]
fn a_login_needs_a_rule_once_there_are_several_clusters() {
    let sso = |rule: &str| format!("- {{name: a, kubeconfig: a, pathPrefix: /a, authenticationConfig: f{rule}}}\n");
    let second = "- {name: b, kubeconfig: b, pathPrefix: /b}";
    parsed(&sso("")).unwrap();
    assert!(parsed(&(sso("") + second)).unwrap_err().fix.ends_with("oidcAllowExpression: true"));
    let clusters = parsed(&(sso(", oidcAllowExpression: true") + second)).unwrap();
    assert_eq!(clusters[0].authentication.oidc.as_ref().unwrap().allow_expression.as_deref(), Some("true"));
}

#[test]
fn the_host_fallback_needs_a_list() {
    let error = parsed("- {name: a, kubeconfig: a, hostInCluster: true}").unwrap_err();
    assert!(error.fix.ends_with("hostAllowGroups: system:authenticated"), "{error}");
    parsed("- name: a\n  kubeconfig: a\n  hostInCluster: true\n  hostAllowGroups: system:authenticated").unwrap();
}

#[test]
fn clusters_that_could_be_confused_are_refused() {
    for (clusters, problem) in [
        ("- {name: a, kubeconfig: a}\n- {name: b, kubeconfig: b, pathPrefix: /b}", "neither serverNames nor"),
        ("- {name: a, kubeconfig: a, serverNames: [X]}\n- {name: b, kubeconfig: b, serverNames: [x]}", "same requests"),
        ("- {name: a, kubeconfig: a, pathPrefix: /a}\n- {name: a, kubeconfig: b, pathPrefix: /b}", "used twice"),
        ("- {name: a, kubeconfig: a, pathPrefix: /apis/a}", "API's own"),
        ("- {name: a, kubeconfig: a, pathPrefix: /a/../b}", "not a plain path"),
        ("- {name: a}", "kubeconfig is missing"),
        ("- {name: a, kubeconfig: a, hostInCluster: true, hostPrefix: sys}", "\"a\": hostPrefix"),
        ("- {name: a, kubeconfig: a, hostInCluster: true, hostAllowUsers: 'a,b'}", "must stand in a list"),
        ("- {name: a, kubeconfig: a, clusterDomain: ['a,b']}", "is not a domain"),
        ("- {name: a, kubeconfig: a, serverNames: 192.0.2.1}", "only the shared certificate"),
        ("- {name: a, kubeconfig: a, hostInCluster: true, hostAllowUsers: ['']}", "is empty"),
    ] {
        let error = parsed(clusters).unwrap_err();
        assert!(error.problem.contains(problem), "{error}");
    }
}

#[test]
fn a_release_is_read_as_it_is_written() {
    let minors = |keys: &str| {
        let clusters = parsed(&format!("- name: a\n  kubeconfig: a\n  {keys}\n")).map_err(|error| error.to_string())?;
        Ok::<Vec<_>, String>(clusters[0].removed_apis.emulated.iter().map(|version| version.minor).collect())
    };
    for (keys, expected) in [
        ("emulatedVersion: 1.20", &[20][..]),
        ("emulatedVersion: '1.20'", &[20]),
        ("emulatedVersion: [1.30, 'user:a=1.20', 1.30]", &[30, 20, 30]),
        ("<<: {emulatedVersion: 1.20}", &[20]),
        ("context: &release 1.20\n  emulatedVersion: *release", &[20]),
    ] {
        assert_eq!(minors(keys).unwrap(), expected, "{keys}");
    }
    for blank in BLANKS {
        assert_eq!(minors(&format!("emulatedVersion:{blank}")).unwrap(), [0_u32; 0], "{blank}");
    }
    for (value, cause) in [
        ("1.2", "put the release in quotes"),
        ("1.2", "line 5"),
        ("20", "write 1.N"),
        ("[1.17, 1.20]", "emulatedVersion gives all clients both 1.17 and 1.20"),
        ("['user:a=1.17', 'user:a=1.20']", r#"gives the rule "user:a" both"#),
    ] {
        let error = minors(&format!("emulatedVersion: {value}")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
