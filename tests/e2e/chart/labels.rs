//! The labels that every object shares.

use std::collections::BTreeSet;
use std::fs;

use lab::Ca;

use super::rig::{CHART, GATEWAY, assert_refused, helm, of_kind, read, render};
use crate::support::repository;

#[tokio::test]
async fn common_labels_are_on_every_object_and_pod_and_in_no_selector() {
    let ca = Ca::new("edge").cert.display().to_string();
    let both = [
        "--set-string=commonLabels.cost-centre=007",
        "--set=autoscaling.enabled=true,serviceMonitor.enabled=true,prometheusRule.enabled=true",
        "--set=networkPolicy.enabled=true,networkPolicy.metricsFrom[0].ipBlock.cidr=10.0.0.0/8",
        "--set=ingress.enabled=true,ingress.host=a,ingress.mode=terminate",
        "--set=gateway.enabled=true,gateway.host=b,gateway.parentRefs[0].name=edge",
        &format!("--set-file=ingress.caBundle={ca}"),
    ];
    let gateway = [
        &format!("--set={GATEWAY},discovery.allNamespaces=false,discovery.namespaces={{a}},gateway.mode=terminate"),
        "--set=discovery.traefikRoute.enabled=true,discovery.traefikRoute.host=c,hostAuthorization.enabled=true",
        "--set=oidc.authenticationConfig.kind=AuthenticationConfiguration",
        &format!("--set-file=discovery.rootCA={ca}"),
    ];
    let mut sources = BTreeSet::new();
    for mode in [&["template"][..], &[&["template"], &gateway[..]].concat()] {
        let rendered = helm(&[mode, &both].concat()).await;
        assert_eq!(rendered.code, Some(0), "{}", rendered.stderr);
        let named = rendered.stdout.lines().filter_map(|line| line.strip_prefix("# Source: vestibule/templates/"));
        sources.extend(named.map(String::from));

        let objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&rendered.stdout).unwrap();
        let pod = &of_kind(&objects, "Deployment")["spec"]["template"];
        for object in objects.iter().chain([pod]) {
            assert_eq!(object["metadata"]["labels"]["cost-centre"], "007", "{object}");
        }
        assert_eq!(rendered.stdout.matches("cost-centre").count(), objects.len() + 1, "and nowhere else");
    }

    for template in fs::read_dir(repository(CHART).join("templates")).unwrap().map(Result::unwrap) {
        let is_rendered = sources.contains(template.file_name().to_str().unwrap());
        assert_eq!(is_rendered, read(&template.path()).contains("\nkind: "), "{template:?}");
    }
}

#[tokio::test]
async fn a_pod_label_wins_over_a_common_one_but_not_over_the_selector() {
    let objects = render(&["--set=commonLabels.tier=a,podLabels.tier=b,podLabels.release=other"]).await;
    let deployment = of_kind(&objects, "Deployment");
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    assert_eq!([&deployment["metadata"]["labels"]["tier"], &labels["tier"], &labels["release"]], ["a", "b", "team-a"]);
}

#[tokio::test]
async fn a_label_that_a_selector_reads_is_refused() {
    for (values, cause) in [
        ("commonLabels.release=prometheus", "put it into serviceMonitor.labels and prometheusRule.labels"),
        (r"commonLabels.app\.kubernetes\.io/name=a", "app.kubernetes.io/name, which the chart sets itself"),
        (r"commonLabels.app\.kubernetes\.io/instance=a", "app.kubernetes.io/instance, which the chart sets itself"),
        (r"commonLabels.app\.kubernetes\.io/component=a,serviceMonitor.enabled=true", "which the chart sets itself"),
        ("commonLabels.app=vcluster", "taken for a part of a vcluster"),
        (r"commonLabels.vcluster\.loft\.sh/managed-by=a", "taken for a part of a vcluster"),
        ("commonLabels.team=two words", "/commonLabels/team"),
    ] {
        assert_refused(&["--set", values], cause).await;
    }
    render(&[r"--set=commonLabels.app=proxy,commonLabels.app\.kubernetes\.io/component=proxy"]).await;
}
