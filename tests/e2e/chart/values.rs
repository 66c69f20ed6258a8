//! Which values the chart takes, and which it refuses.

use lab::{Tool, command};
use serde_json::json;

use super::rig::{CHART, Install, assert_refused, define, helm, lists_in, of_kind, render};
use crate::node::items;
use crate::support::{output, repository};

#[tokio::test]
async fn every_option_is_accepted() {
    define("gateway.networking.k8s.io", "v1alpha2", "TLSRoute", "tlsroutes").await;
    define("monitoring.coreos.com", "v1", "ServiceMonitor", "servicemonitors").await;
    define("monitoring.coreos.com", "v1", "PrometheusRule", "prometheusrules").await;
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let options = [
        "ingress.enabled=true,ingress.host=a.example.com,ingress.mode=terminate,ingress.secretName=a,ingress.className=a",
        "gateway.enabled=true,gateway.host=b.example.com,gateway.parentRefs[0].name=edge,tls.extraNames={c.example.com}",
        "autoscaling.enabled=true,serviceMonitor.enabled=true,serviceMonitor.labels.release=prometheus",
        "prometheusRule.enabled=true,prometheusRule.labels.release=prometheus,commonLabels.team=platform",
        "networkPolicy.enabled=true,networkPolicy.apiFrom[0].ipBlock.cidr=10.0.0.0/8",
        "networkPolicy.metricsFrom[0].ipBlock.cidr=10.0.0.0/8,networkPolicy.extraEgress[0].ports[0].port=80",
        "hostFallback.enabled=true,hostFallback.allowUsers={alice},hostFallback.audiences={team-a}",
        "trustedProxies={10.0.0.0/8,fd00::/8},log.access=true,log.audit=true,env.VESTIBULE_MAX_STREAMS=1000000",
        "terminationGracePeriodSeconds=90,image.repository=a.example.com:5000/vestibule",
        "image.pullSecrets[0].name=a,nodeSelector.a=b,tolerations[0].operator=Exists,podLabels.a=b,podAnnotations.a=b",
    ];
    let running = install.run(&options).await;
    for name in ["a.example.com", "b.example.com", "c.example.com"] {
        running.client.with_server_name(name).get("/version").await.expect(200);
    }
    assert_eq!(running.pod.pod["spec"]["terminationGracePeriodSeconds"], 90);
    let lists = lists_in(&install.object("/api/v1", "configmaps/vestibule-allow-lists").await);
    assert_eq!(lists, json!({"hostAllowUsers": ["alice"]}), "a list of users replaces the default group");

    let ingress = install.object("/apis/networking.k8s.io/v1", "ingresses/vestibule").await;
    assert_eq!(ingress["spec"]["tls"], json!([{"hosts": ["a.example.com"], "secretName": "a"}]));
    assert_eq!(ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"], "0");
    assert_eq!(ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-buffer-size"], "16k");
    let route = install.object("/apis/gateway.networking.k8s.io/v1alpha2", "tlsroutes/vestibule").await;
    assert_eq!(route["spec"]["rules"], json!([{"backendRefs": [{"name": "vestibule", "port": 443}]}]));
    install.object("/apis/autoscaling/v2", "horizontalpodautoscalers/vestibule").await;
    install.object("/apis/networking.k8s.io/v1", "networkpolicies/vestibule").await;
    install.object("/apis/monitoring.coreos.com/v1", "servicemonitors/vestibule").await;
    let rule = install.object("/apis/monitoring.coreos.com/v1", "prometheusrules/vestibule").await;
    assert_eq!(rule["metadata"]["labels"]["release"], "prometheus");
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
        ("gateway.mode=edge", "/gateway/mode"),
        ("tls.secretName=a,tls.extraNames={a}", "keep one of them"),
        ("image.repository=a.example.com:5000/vestibule:1", "image.tag"),
        ("trustedProxies={everyone}", "/trustedProxies/0"),
    ] {
        assert_refused(&["--set", values], cause).await;
    }
}

#[tokio::test]
async fn the_chart_passes_lint_and_names_this_release() {
    let mut lint = command(Tool::Helm.path());
    lint.args(["lint", "--strict", "--set=vcluster.name=a"]).arg(repository(CHART));
    let lint = output(lint, b"").await;
    assert_eq!(lint.code, Some(0), "{}", lint.stdout);
    assert!(helm(&["template"]).await.stdout.contains(concat!("image: \"vestibule:", env!("CARGO_PKG_VERSION"), "\"")));
}

#[tokio::test]
async fn names_that_yaml_would_take_for_numbers_or_booleans_stay_text() {
    let names = "--set-string=vcluster.kubeconfigSecret=123,env.NO=no,serviceMonitor.interval=0";
    let objects = render(&[names, "--set=serviceMonitor.enabled=true"]).await;
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["projected"]["sources"][0]["secret"]["name"], "123");
    assert!(items(&pod["containers"][0]["env"]).any(|variable| *variable == json!({"name": "NO", "value": "no"})));
    assert_eq!(of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["interval"], "0");
}
