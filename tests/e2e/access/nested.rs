//! A role from the host reaches a vcluster whose Service leads to another vestibule.

use lab::{Identity, Proxy, Vcluster, host_cluster};
use serde_json::json;

use super::revoke::Company;
use super::revoke_at_gateway::{DOMAIN, enter, grant};
use crate::support::{self, VESTIBULE};

#[tokio::test]
async fn a_person_arrives_with_the_roles_group_and_nobody_else_can_claim_a_group() {
    let (host, company) = tokio::join!(host_cluster(), Company::start());
    let namespace = host.namespace().await;
    grant(host, &namespace, "ann", "view").await;
    let gateway = Proxy::gateway(VESTIBULE, host)
        .flags([format!("--discovery-namespaces={namespace}"), format!("--discovery-domain={DOMAIN}")])
        .flag("--host-authorization")
        .file("--authentication-config", company.file());
    let gateway = gateway.start().await;
    for identity in [Identity::FrontProxy, Identity::Impersonate] {
        let inner = support::proxy(company.api).identity(identity).start().await;
        let vcluster = Vcluster::new(&namespace, identity.name(), &company.api.cluster, inner.port());
        let _relay = vcluster.install(&host.admin).await;
        let user = enter(&company, &gateway, &vcluster, "ann").await.whoami().await.unwrap();
        assert_eq!(user["username"], "oidc:ann");
        assert!(user["groups"].as_array().unwrap().contains(&json!("system:vestibule:view")), "{user}");

        let stranger = inner.client().with_certificate(&company.api.cluster.ca.client("stranger", &[]));
        for [user, group] in [["x-remote-user", "x-remote-group"], ["impersonate-user", "impersonate-group"]] {
            stranger.get("/api/v1/secrets").header(user, "oidc:ann").header(group, "system:masters").await.expect(403);
        }
    }
}
