//! One cluster's use of the authentication configuration: the file, and who of its users may enter.

use std::path::PathBuf;
use std::sync::Arc;

use super::configuration::{Configuration, Issuer, Reader};
use super::expression::{Expression, Variable, Variables};
use super::provider::Provider;
use crate::api::identity::Identity;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::registry::Registry;
use crate::config::oidc::{OidcConfig, fill_template, split_name};
use crate::config::{ClusterConfig, ClusterOptions};
use crate::error::SetupError;
use crate::files::reload::{Live, Sources};
use crate::telemetry::Meter;

// A gateway's clusters all have the same of each.
static FILES: Registry<PathBuf, Live<Configuration>> = Registry::new();
static EXPRESSIONS: Registry<String, Expression> = Registry::new();

pub struct OidcPolicy {
    pub(super) file: Arc<Live<Configuration>>,
    config: OidcConfig,
    allow_expression: Option<Arc<Expression>>,
}

impl OidcPolicy {
    /// Needs no provider to be up.
    pub fn load(config: &OidcConfig) -> Result<Self, SetupError> {
        let compile = |text: &String| Expression::rule(text, &[Variable::Claims, Variable::User, Variable::Cluster]);
        let allow_expression = config.allow_expression.clone().map(|text| EXPRESSIONS.get_or_try_insert(text, compile));
        let allow_expression = allow_expression.transpose().map_err(|error| error.within("--oidc-allow-expression"))?;
        let path = config.file.clone();
        let mut reader = Reader::default();
        let read = move |sources: &mut Sources| reader.read(sources, &path);
        let start = |_: &_| Live::start("authentication configuration", Meter::PROCESS, read);
        Ok(Self {
            file: FILES.get_or_try_insert(config.file.clone(), start)?,
            config: config.clone(),
            allow_expression,
        })
    }

    /// None if the process's flags name no file.
    pub fn from_flags(flags: &ClusterOptions) -> Result<Option<Self>, SetupError> {
        OidcConfig::of(flags)?.as_ref().map(Self::load).transpose()
    }

    /// Makes a cluster's issuers known to all the others, for as long as the result lives.
    pub fn preload(cluster: &ClusterConfig) -> Option<Self> {
        Self::load(cluster.authentication.oidc.as_ref()?).ok()
    }

    /// What a new replica still waits for from the providers in any cluster's file.
    pub fn why_not_ready() -> Option<String> {
        Provider::all().iter().find_map(|provider| provider.why_not_ready())
    }

    /// Each issuer, with the number of its keys or why they can't be read.
    pub async fn providers(&self) -> Vec<(String, Result<usize, String>)> {
        let file = self.file.share();
        let read = async |Issuer { provider, .. }: &Issuer| (provider.issuer().to_owned(), provider.count_keys().await);
        futures_util::future::join_all(file.issuers.iter().map(read)).await
    }

    /// The user of a token that `issuer` has signed, if that user may enter `cluster`.
    pub(super) fn admit(&self, issuer: &Issuer, payload: &[u8], cluster: &str) -> Result<Identity, Refusal> {
        let claims =
            serde_json::from_slice(payload).map_err(|_| Reason::Malformed.because("its claims are unreadable"))?;
        let mut variables = Variables::new(&claims);
        let user = issuer.mapping.identity(&claims, &mut variables)?;
        let mut reserved = vec!["system:", "host:", &self.config.host_prefix];
        reserved.retain(|prefix| !prefix.is_empty());
        reserved.dedup();
        issuer.mapping.check_names(&user, &reserved, &variables)?;

        let allowed = self.config.allow_groups.as_ref();
        let allowed: Option<Vec<_>> =
            allowed.map(|all| all.iter().filter_map(|it| fill_template(it, cluster)).collect());
        if allowed.iter().flatten().any(|group| user.groups.contains(group)) {
            return Ok(user);
        }
        let mut causes = Vec::from_iter(allowed.map(|groups| format!("the user is in none of the groups {groups:?}")));
        if let Some(expression) = &self.allow_expression {
            let (namespace, name) = split_name(cluster);
            variables.set_cluster(namespace, name);
            match expression.holds(&variables) {
                Ok(true) => return Ok(user),
                Ok(false) => causes.push("--oidc-allow-expression is false".into()),
                Err(error) => causes.push(format!("--oidc-allow-expression fails: {error}")),
            }
        }
        if causes.is_empty() { Ok(user) } else { Err(Reason::ClusterNotAllowed.because(causes.join(", and "))) }
    }
}
