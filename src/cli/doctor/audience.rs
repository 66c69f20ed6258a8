//! Whether the audience that vcluster puts into its pods' tokens is accepted. It is made from the cluster's domain.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::CertificateDer;

use super::certificates;
use super::finding::{Check, Findings};
use super::probe::Probe;
use crate::authn::diagnosis::Trust;

const COREDNS: &str = "/api/v1/namespaces/kube-system/configmaps/coredns";
const SERVICE: &str = "kubernetes.default.svc";
const USUAL_DOMAIN: &str = "cluster.local";
/// vcluster's pod tokens name these too, whatever the domain.
const SHORT_AUDIENCES: [&str; 2] = ["https://kubernetes.default.svc", "https://kubernetes.default"];

pub async fn check(upstream: &Probe, trust: &Trust, certificate: Option<&CertificateDer<'_>>, findings: &mut Findings) {
    let check = Check::Audience;
    if trust.key_ids().is_empty() || trust.issuers().is_empty() {
        return findings.add(check.skipped("without keys and an issuer, the upstream's own audiences count"));
    }
    // An apiserver shows its audiences only to someone who has or mints a token, and doctor mints none.
    let presumed: &[String] = if trust.learns_audiences() { trust.issuers() } else { &[] };
    let audiences = [presumed, trust.configured_audiences()].concat();
    let accepts = |audience: &str| audiences.iter().any(|accepted| accepted == audience);
    let accepted = audiences.join(", ");
    let doubt =
        if trust.learns_audiences() { ", unless the upstream's --api-audiences differ from its issuer" } else { "" };
    if !trust.learns_audiences() && !trust.issuers().iter().any(|issuer| accepts(issuer)) {
        findings.add(check.warning(
            format!("only {accepted} is accepted, but a token's audience is by default its issuer"),
            "unless the upstream has the same --api-audiences, add the issuer to the flag",
        ));
    }
    let domains = domains(upstream, certificate).await;
    if domains.is_empty() {
        findings.add(check.skipped(format!(
            "neither CoreDNS nor the upstream's certificate tells the cluster's domain; accepted: {accepted}{doubt}"
        )));
    }
    for domain in domains {
        let audience = format!("https://{SERVICE}.{domain}");
        let problem = format!("vcluster's pod tokens for the domain {domain} name {audience}, not {accepted}{doubt}");
        let fix = format!("add --cluster-domain={domain}");
        findings.add(if accepts(&audience) || SHORT_AUDIENCES.into_iter().any(accepts) {
            let doubt = if trust.configured_audiences().contains(&audience) { "" } else { doubt };
            check.ok(format!("pod tokens for the cluster's domain {domain} are accepted{doubt}"))
        } else if domain == USUAL_DOMAIN {
            // Many a cluster that is no vcluster has this domain and an issuer of its own.
            check.warning(problem, format!("if the upstream is a vcluster, {fix}"))
        } else {
            check.failure(problem, fix)
        });
    }
}

async fn domains(upstream: &Probe, certificate: Option<&CertificateDer<'_>>) -> BTreeSet<String> {
    let names = certificate.map(certificates::names).unwrap_or_default();
    let certified = names.iter().filter_map(|name| name.strip_prefix(SERVICE)?.strip_prefix('.'));
    let coredns: ConfigMap = upstream.read(COREDNS).await.unwrap_or_default();
    let corefile = coredns.data.as_ref().and_then(|data| data.get("Corefile"));
    let served = corefile.into_iter().flat_map(|corefile| zones(corefile));
    let mut domains: BTreeSet<_> = certified.chain(served).map(String::from).collect();
    // vcluster serves it beside a custom one, but mints no tokens for it.
    if domains.len() > 1 {
        domains.remove(USUAL_DOMAIN);
    }
    domains
}

/// The forward zones of a Corefile's `kubernetes` plugin.
fn zones(corefile: &str) -> impl Iterator<Item = &str> {
    let directives = corefile.lines().map(|line| line.split(['#', '{']).next().unwrap_or_default().split_whitespace());
    directives
        .filter_map(|mut words| (words.next() == Some("kubernetes")).then_some(words))
        .flatten()
        .map(|zone| zone.trim_matches('.'))
        .filter(|zone| crate::api::identity::is_dns_subdomain(zone) && !zone.ends_with(".arpa"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kubernetes_plugins_forward_zones_are_domains() {
        let corefile = ".:1053 {\n # kubernetes old.example\n kubernetes k8s.example. 10.0.0.0/8 in-addr.arpa {\n \
                        pods insecure\n }\n kubernetes {$DOMAIN}\n forward . other.example\n}";
        assert_eq!(zones(corefile).collect::<Vec<_>>(), ["k8s.example"]);
    }
}
