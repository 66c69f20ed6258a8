//! OpenID Connect: the file that says who a token's bearer is, and the rules for who may enter one cluster.

use std::path::PathBuf;

use super::authenticators::Accepted;
use super::lists::{first_set, names};
use super::options::{ClusterOptions, IdentityMode};
use crate::error::SetupError;

pub const NAMESPACE: &str = "{namespace}";
const NAME: &str = "{name}";

#[derive(Clone, Debug, PartialEq)]
pub struct OidcConfig {
    pub file: PathBuf,
    /// What fills the templates, and `cluster` in the expression.
    pub cluster: String,
    /// With neither of these two, everyone whom the file accepts may enter. Only a lone cluster may lack both.
    pub allow_groups: Option<Vec<String>>,
    pub allow_expression: Option<String>,
    /// Kept for the host's users, also while the host fallback is off.
    pub host_prefix: String,
}

impl OidcConfig {
    pub fn of(options: &ClusterOptions) -> Result<Option<Self>, SetupError> {
        let (groups, expression) = (&options.oidc_allow_groups, &options.oidc_allow_expression);
        let Some(file) = options.authentication_config.clone() else {
            let stray = first_set([
                ("--oidc-allow-groups", groups.is_some()),
                ("--oidc-allow-expression", expression.is_some()),
            ]);
            return stray.map_or(Ok(None), |flag| {
                let problem = format!("{flag} is set without --authentication-config");
                Err(SetupError::new(problem, format!("name that file, or drop {flag}")))
            });
        };
        // The file of a cluster that takes no login serves only to keep its providers' tokens from any review.
        let accepted = Accepted::of(options);
        if !accepted.oidc && !accepted.has_reviews() {
            return Ok(None);
        }
        let allow_groups = groups.as_deref().map(|groups| names("--oidc-allow-groups", groups));
        let allow_groups = allow_groups.transpose()?;
        let mut templates = allow_groups.iter().flatten();
        templates.try_for_each(|group| check_template(group)).map_err(|error| error.within("--oidc-allow-groups"))?;
        Ok(Some(Self {
            file,
            cluster: String::new(),
            allow_groups,
            allow_expression: expression.clone(),
            host_prefix: options.host_prefix.clone(),
        }))
    }

    pub(super) fn require_rule(&self) -> Result<(), SetupError> {
        if self.allow_groups.is_some() || self.allow_expression.is_some() {
            return Ok(());
        }
        Err(SetupError::new(
            "--authentication-config is set, and no rule says who may enter which cluster",
            "name them with --oidc-allow-groups or --oidc-allow-expression, add --host-authorization if the clusters \
             are discovered, or let in everyone whom the file accepts with --oidc-allow-expression=true",
        ))
    }
}

impl ClusterOptions {
    /// Takes from the process's flags what a cluster of the file does not set. The two rules count as one setting.
    pub(super) fn inherit(&mut self, flags: &Self) {
        if self.identity == Some(IdentityMode::Passthrough) {
            return;
        }
        if self.authenticators.is_empty() {
            self.authenticators = flags.authenticators.clone();
        }
        self.authentication_config = self.authentication_config.take().or_else(|| flags.authentication_config.clone());
        if self.oidc_allow_groups.is_none() && self.oidc_allow_expression.is_none() {
            self.oidc_allow_groups = flags.oidc_allow_groups.clone();
            self.oidc_allow_expression = flags.oidc_allow_expression.clone();
        }
    }
}

/// A cluster's namespace and name. Only a discovered vcluster has a namespace.
pub fn split_name(cluster: &str) -> (&str, &str) {
    cluster.split_once('/').unwrap_or(("", cluster))
}

/// A group or an audience for one cluster. None if it speaks of a namespace, and the cluster has none.
pub fn fill_template(template: &str, cluster: &str) -> Option<String> {
    let (namespace, name) = split_name(cluster);
    let lacks_namespace = namespace.is_empty() && template.contains(NAMESPACE);
    (!lacks_namespace).then(|| template.replace(NAMESPACE, namespace).replace(NAME, name))
}

/// Tenants choose their clusters' names, so no two names may fill a template alike.
pub fn check_template(template: &str) -> Result<(), SetupError> {
    let mut placeholders = template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    if let Some(word) =
        placeholders.find(|it| it.chars().all(char::is_alphabetic) && !["namespace", "name"].contains(it))
    {
        return Err(SetupError::new(format!("{{{word}}} stands for nothing"), format!("write {NAMESPACE} or {NAME}")));
    }
    let is_in_names = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_ambiguous = [(NAMESPACE, NAME), (NAME, NAMESPACE)].into_iter().any(|(first, second)| {
        let between = template.split_once(first).and_then(|(_, rest)| rest.split_once(second));
        between.is_some_and(|(between, _)| between.chars().all(is_in_names))
    });
    if is_ambiguous {
        return Err(SetupError::new(
            format!("{template:?} would be the same for the vclusters a-b/c and a/b-c"),
            format!("put a colon, a slash or a dot between {NAMESPACE} and {NAME}"),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_names_one_cluster() {
        assert_eq!(fill_template("vc:{namespace}:{name}", "team/dev").as_deref(), Some("vc:team:dev"));
        assert_eq!([fill_template("{name}", "a"), fill_template("x{namespace}", "a")], [Some("a".into()), None]);
        let templates =
            ["{namespace}-{name}", "{name}{namespace}", "{cluster}", "{namespace}/{name}", "team-{namespace}"];
        assert_eq!(templates.map(|template| check_template(template).is_ok()), [false, false, false, true, true]);
    }
}
