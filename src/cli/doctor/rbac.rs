//! The permissions that `serve` uses, and the manifests that grant them.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use k8s_openapi::Resource;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::finding::Finding;
use super::identity::OwnUser;
use super::probe::Probe;
use crate::api::identity::Identity;
use crate::apiserver::ApiError;
use crate::authn::request_header;
use crate::clusters::Cluster;
use crate::config::IdentityConfig;
use crate::upstream::Sender;

const ACCESS_REVIEW: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const AUTHENTICATION: &str = "authentication.k8s.io";
const ANY_RESOURCE: &str = "*";
const ANY_EXTRA: &str = "any other userextras/KEY (a user who has such an extra gets a 403 for every request)";
/// All that the identity of a service account or a certificate holds besides names.
const USER_DETAILS: &[&str] = &[
    "uids",
    "userextras/authentication.kubernetes.io/credential-id",
    "userextras/authentication.kubernetes.io/node-name",
    "userextras/authentication.kubernetes.io/node-uid",
    "userextras/authentication.kubernetes.io/pod-name",
    "userextras/authentication.kubernetes.io/pod-uid",
];

pub struct Rule {
    policy: PolicyRule,
    /// Whether these settings are of little use without it. Lacking any other rule costs speed or a side feature.
    essential: bool,
    /// Where the rule is used, if in one namespace alone.
    namespace: Option<&'static str>,
}

pub fn at_upstream(cluster: &Cluster) -> Vec<Rule> {
    let (config, settings) = (&cluster.config, &cluster.config.authentication);
    let mut rules = Vec::new();
    if settings.accepted.service_account {
        rules.push(Rule::on("", &["get"], &["pods", "serviceaccounts"]));
        rules.push(Rule::on("", &["list", "watch"], &["pods", "serviceaccounts"]).essential(false));
    }
    if settings.accepted.has_upstreams_tokens() {
        rules.push(Rule::on(AUTHENTICATION, &["create"], &["tokenreviews"]));
    }
    if cluster.grants.is_some() {
        rules.push(Rule::on(ClusterRole::GROUP, &["get", "create", "update", "delete"], &["clusterrolebindings"]));
        rules.push(Rule::on(ClusterRole::GROUP, &["bind"], &["clusterroles"]));
    }
    if settings.accepted.service_account && (settings.key_files.is_empty() || settings.issuers.is_empty()) {
        rules.push(Rule::on_urls(&["get"], &["/.well-known/openid-configuration", "/openid/v1/jwks"]).essential(false));
    }
    if matches!(config.identity, IdentityConfig::FrontProxy(_)) {
        let config_map = Rule::on("", &["get"], &["configmaps"]).essential(false);
        rules.push(config_map.named(request_header::NAMESPACE, request_header::CONFIG_MAP));
    }
    if config.identity == IdentityConfig::Impersonate {
        let admits_users = settings.client_ca.is_some() || settings.host.is_some() || settings.oidc.is_some();
        rules.extend([
            Rule::on("", &["impersonate"], &["serviceaccounts"]),
            Rule::on("", &["impersonate"], &["users", "groups"]).essential(admits_users),
            Rule::on(AUTHENTICATION, &["impersonate"], USER_DETAILS),
            // RBAC has no `userextras/*`, and an OpenID provider or a webhook may give a user any extra.
            Rule::on(AUTHENTICATION, &["impersonate"], &[ANY_RESOURCE]).essential(false),
        ]);
    }
    if config.identity == IdentityConfig::Impersonate || cluster.grants.is_some() {
        rules.push(access_reviews().essential(false));
    }
    rules
}

pub fn at_host() -> Vec<Rule> {
    vec![Rule::on(AUTHENTICATION, &["create"], &["tokenreviews"])]
}

fn access_reviews() -> Rule {
    Rule::on("authorization.k8s.io", &["create"], &["subjectaccessreviews"])
}

pub async fn check(api: &Probe, user: &OwnUser, rules: &[Rule]) -> Finding {
    check_for(&api.side.to_string(), "all that it uses", api, user, rules).await
}

/// Its manifest has a name of its own, since discovery's user may or may not be the host fallback's.
pub async fn check_host_authorization(host: &Probe, user: &OwnUser, scopes: &[&'static str]) -> Finding {
    // The list of a person's clusters follows the host's roles and bindings.
    let follow = |resources| Rule::on(ClusterRole::GROUP, &["list", "watch"], resources);
    let mut rules = vec![access_reviews(), follow(&["clusterroles", "clusterrolebindings"])];
    rules.extend(scopes.iter().map(|scope| follow(&["roles", "rolebindings"]).within(scope)));
    check_for("host-authorization", "what --host-authorization needs", host, user, &rules).await
}

async fn check_for(purpose: &str, summary: &str, api: &Probe, OwnUser(user): &OwnUser, rules: &[Rule]) -> Finding {
    let (check, side) = (api.side.rbac(), api.side);
    let denied = match try_join_all(rules.iter().map(|rule| rule.denied_at(api))).await {
        Ok(denied) => denied,
        Err(cause) => return check.unanswered(cause),
    };
    let mut seen = HashSet::new();
    let lacking: Vec<_> = denied.iter().flatten().filter(|right| seen.insert(*right)).map(String::as_str).collect();
    let lacking = lacking.join(", ");
    if lacking.is_empty() {
        return check.ok(format!("the {side} grants the proxy {summary}"));
    }
    let problem = format!("the {side} forbids the proxy to {lacking}");
    let manifest = user.as_ref().and_then(|user| manifest(purpose, user, rules));
    let fix = match manifest {
        Some(_) => format!("as an administrator of the {side}, apply this manifest; `-o {check}` prints it alone"),
        None => "grant that to the proxy's user with a ClusterRole".into(),
    };
    let lacks_essentials = rules.iter().zip(&denied).any(|(rule, denied)| rule.essential && !denied.is_empty());
    Finding { manifest, ..if lacks_essentials { check.failure(problem, fix) } else { check.warning(problem, fix) } }
}

impl Rule {
    fn on(group: &str, verbs: &[&str], resources: &[&str]) -> Self {
        let (api_groups, resources) = (Some(vec![group.into()]), Some(owned(resources)));
        Self {
            policy: PolicyRule { api_groups, resources, verbs: owned(verbs), ..Default::default() },
            essential: true,
            namespace: None,
        }
    }

    fn on_urls(verbs: &[&str], urls: &[&str]) -> Self {
        let policy = PolicyRule { non_resource_urls: Some(owned(urls)), verbs: owned(verbs), ..Default::default() };
        Self { policy, essential: true, namespace: None }
    }

    fn essential(self, essential: bool) -> Self {
        Self { essential, ..self }
    }

    /// An empty namespace stands for all.
    fn within(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace).filter(|namespace| !namespace.is_empty()), ..self }
    }

    fn named(self, namespace: &'static str, name: &str) -> Self {
        let policy = PolicyRule { resource_names: Some(owned(&[name])), ..self.policy };
        Self { policy, namespace: Some(namespace), ..self }
    }

    fn resource_access(&self, verb: &str, group: &str, resource: &str) -> SelfSubjectAccessReviewSpec {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: self.namespace.map(String::from),
            name: self.policy.resource_names.iter().flatten().next().cloned(),
            ..Default::default()
        };
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None }
    }

    /// The parts of the rule that the proxy's user lacks, such as `list pods`.
    async fn denied_at(&self, api: &Probe) -> Result<Vec<String>, ApiError> {
        let PolicyRule { verbs, api_groups, resources, non_resource_urls, .. } = &self.policy;
        let mut denied = Vec::new();
        for verb in verbs {
            for group in api_groups.iter().flatten() {
                for resource in resources.iter().flatten() {
                    if !is_allowed(api, self.resource_access(verb, group, resource)).await? {
                        denied.push(format!("{verb} {}", if resource == ANY_RESOURCE { ANY_EXTRA } else { resource }));
                    }
                }
            }
            for url in non_resource_urls.iter().flatten() {
                if !is_allowed(api, url_access(verb, url)).await? {
                    denied.push(format!("{verb} {url}"));
                }
            }
        }
        Ok(denied)
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().copied().map(String::from).collect()
}

fn url_access(verb: &str, url: &str) -> SelfSubjectAccessReviewSpec {
    let attributes = NonResourceAttributes { verb: Some(verb.into()), path: Some(url.into()) };
    SelfSubjectAccessReviewSpec { resource_attributes: None, non_resource_attributes: Some(attributes) }
}

async fn is_allowed(api: &Probe, spec: SelfSubjectAccessReviewSpec) -> Result<bool, ApiError> {
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let answer = api.post(Sender::Proxy, ACCESS_REVIEW, &review).await?;
    match answer.parse() {
        Ok(SelfSubjectAccessReview { status: Some(status), .. }) => Ok(status.allowed),
        _ => Err(ApiError::unusable(format!("the {} does not say what the proxy may do: {answer}", api.side))),
    }
}

/// The role holds all the rules, not only those lacking, since it replaces the role of an earlier run.
fn manifest(purpose: &str, user: &str, rules: &[Rule]) -> Option<String> {
    let name = format!("vestibule:{purpose}:{}", user.replace(['/', '%'], "-"));
    let identity = Identity { username: user.into(), ..Identity::default() };
    let subject = match identity.as_service_account() {
        Some((namespace, name)) => Subject {
            api_group: None,
            kind: "ServiceAccount".into(),
            name: name.into(),
            namespace: Some(namespace.into()),
        },
        None => Subject {
            api_group: Some(ClusterRole::GROUP.into()),
            kind: "User".into(),
            name: user.into(),
            namespace: None,
        },
    };
    let metadata = ObjectMeta { name: Some(name.clone()), ..Default::default() };
    let mut rules: Vec<_> = rules.iter().map(|rule| rule.policy.clone()).collect();
    // One rule may be needed in several namespaces.
    rules.dedup();
    let role = ClusterRole { metadata: metadata.clone(), rules: Some(rules), aggregation_rule: None };
    let role_ref = RoleRef { api_group: ClusterRole::GROUP.into(), kind: ClusterRole::KIND.into(), name };
    let binding = ClusterRoleBinding { metadata, role_ref, subjects: Some(vec![subject]) };
    Some(format!("---\n{}---\n{}", serde_saphyr::to_string(&role).ok()?, serde_saphyr::to_string(&binding).ok()?))
}
