//! The permissions that `serve` uses, and the manifests that grant them.

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::finding::Finding;
use super::identity::OwnUser;
use super::probe::{Probe, Sender, Side};
use crate::api::identity::Identity;
use crate::config::{ClusterConfig, IdentityConfig};

const ACCESS_REVIEW: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const RBAC: &str = "rbac.authorization.k8s.io";
const AUTHENTICATION: &str = "authentication.k8s.io";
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
    verbs: &'static [&'static str],
    /// None if `targets` are URLs, not resources.
    group: Option<&'static str>,
    targets: &'static [&'static str],
    /// Whether these settings are of little use without it. Lacking any other rule costs speed or a side feature.
    essential: bool,
}

pub fn at_upstream(config: &ClusterConfig) -> Vec<Rule> {
    let settings = &config.authentication;
    let mut rules = vec![
        Rule::on("", &["get"], &["pods", "serviceaccounts"]),
        Rule::on("", &["list", "watch"], &["pods", "serviceaccounts"]).essential(false),
        Rule::on(AUTHENTICATION, &["create"], &["tokenreviews"]),
    ];
    if settings.key_files.is_empty() || settings.issuers.is_empty() {
        let targets = &["/.well-known/openid-configuration", "/openid/v1/jwks"];
        rules.push(Rule { verbs: &["get"], group: None, targets, essential: false });
    }
    if config.identity == IdentityConfig::Impersonate {
        let admits_users = settings.client_ca_file.is_some() || settings.host.is_some();
        rules.extend([
            Rule::on("", &["impersonate"], &["serviceaccounts"]),
            Rule::on("", &["impersonate"], &["users", "groups"]).essential(admits_users),
            Rule::on(AUTHENTICATION, &["impersonate"], USER_DETAILS),
            Rule::on("authorization.k8s.io", &["create"], &["subjectaccessreviews"]).essential(false),
        ]);
    }
    rules
}

pub fn at_host() -> Vec<Rule> {
    vec![Rule::on(AUTHENTICATION, &["create"], &["tokenreviews"])]
}

pub async fn check(api: &Probe, OwnUser(user): &OwnUser, rules: &[Rule]) -> Finding {
    let (check, side) = (api.side.rbac(), api.side);
    let denied = match try_join_all(rules.iter().map(|rule| rule.denied_at(api))).await {
        Ok(denied) => denied,
        Err(cause) => return check.unanswered(cause),
    };
    let lacking = denied.concat().join(", ");
    if lacking.is_empty() {
        return check.ok(format!("the {side} grants the proxy all that it uses"));
    }
    let problem = format!("the {side} forbids the proxy to {lacking}");
    let manifest = user.as_ref().and_then(|user| manifest(side, user, rules));
    let fix = match manifest {
        Some(_) => format!("as an administrator of the {side}, apply this manifest; `-o {check}` prints it alone"),
        None => "grant that to the proxy's user with a ClusterRole".into(),
    };
    let lacks_essentials = rules.iter().zip(&denied).any(|(rule, denied)| rule.essential && !denied.is_empty());
    Finding { manifest, ..if lacks_essentials { check.failure(problem, fix) } else { check.warning(problem, fix) } }
}

impl Rule {
    fn on(group: &'static str, verbs: &'static [&'static str], targets: &'static [&'static str]) -> Self {
        Self { verbs, group: Some(group), targets, essential: true }
    }

    fn essential(self, essential: bool) -> Self {
        Self { essential, ..self }
    }

    /// The parts of the rule that the proxy's user lacks, such as `list pods`.
    async fn denied_at(&self, api: &Probe) -> Result<Vec<String>, String> {
        let mut denied = Vec::new();
        for (verb, target) in self.verbs.iter().flat_map(|verb| self.targets.iter().map(move |target| (verb, target))) {
            let (resource, subresource) = target.split_once('/').unwrap_or((target, ""));
            let spec = match self.group {
                Some(group) => json!({"resourceAttributes":
                    {"verb": verb, "group": group, "resource": resource, "subresource": subresource}}),
                None => json!({"nonResourceAttributes": {"verb": verb, "path": target}}),
            };
            let answer = api.ask(Sender::Proxy, ACCESS_REVIEW, Some(json!({"spec": spec}))).await?;
            match answer.body["status"]["allowed"].as_bool() {
                Some(true) => {}
                Some(false) => denied.push(format!("{verb} {target}")),
                None => return Err(format!("the {} does not say what the proxy may do: {answer}", api.side)),
            }
        }
        Ok(denied)
    }

    fn as_policy(&self) -> Value {
        match self.group {
            Some(group) => json!({"apiGroups": [group], "resources": self.targets, "verbs": self.verbs}),
            None => json!({"nonResourceURLs": self.targets, "verbs": self.verbs}),
        }
    }
}

/// It holds all the rules, not only those lacking, since it replaces the role of an earlier run.
fn manifest(side: Side, user: &str, rules: &[Rule]) -> Option<String> {
    let name = format!("vestibule:{side}:{}", user.replace(['/', '%'], "-"));
    let identity = Identity { username: user.into(), ..Identity::default() };
    let subject = match identity.as_service_account() {
        Some((namespace, name)) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
        None => json!({"apiGroup": RBAC, "kind": "User", "name": user}),
    };
    let (version, rules) = (format!("{RBAC}/v1"), rules.iter().map(Rule::as_policy).collect::<Vec<_>>());
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    let binding = json!({
        "apiVersion": version,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [subject],
    });
    [role, binding].iter().map(|object| Some(format!("---\n{}", serde_saphyr::to_string(object).ok()?))).collect()
}
