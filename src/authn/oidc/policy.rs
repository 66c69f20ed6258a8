//! One cluster's use of the authentication configuration: the file, and who of its users may enter.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::Instant;

use super::configuration::{Configuration, Issuer, Reader};
use super::evaluators;
use super::expression::{Expression, Variable, Variables};
use super::id_token::IdToken;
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

/// How long a person who is judged again waits for an evaluator.
const EVALUATOR_PATIENCE: Duration = Duration::from_secs(10);

pub struct OidcPolicy {
    pub(super) file: Arc<Live<Configuration>>,
    pub(super) cluster: String,
    rules: ArcSwap<Rules>,
}

/// The cluster's own part of the policy.
struct Rules {
    /// No two share it.
    generation: u64,
    config: OidcConfig,
    allow_expression: Option<Arc<Expression>>,
}

/// Of the file, and of the cluster's rules.
pub type PolicyGeneration = (u64, u64);

impl Rules {
    fn new(config: &OidcConfig) -> Result<Arc<Self>, SetupError> {
        static GENERATION: AtomicU64 = AtomicU64::new(0);
        let allow_expression = config.allow_expression.as_ref().map(|text| compile(text)).transpose()?;
        let generation = GENERATION.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(Self { generation, config: config.clone(), allow_expression }))
    }
}

fn compile(text: &str) -> Result<Arc<Expression>, SetupError> {
    let compile = |text: &String| Expression::rule(text, &[Variable::Claims, Variable::User, Variable::Cluster]);
    EXPRESSIONS.get_or_try_insert(text.into(), compile).map_err(|error| error.within("--oidc-allow-expression"))
}

impl OidcPolicy {
    /// Needs no provider to be up.
    pub fn load(config: &OidcConfig) -> Result<Self, SetupError> {
        let rules = Rules::new(config)?;
        let path = config.file.clone();
        let mut reader = Reader::default();
        let read = move |sources: &mut Sources| reader.read(sources, &path);
        let start = |_: &_| Live::start("authentication configuration", Meter::PROCESS, read);
        Ok(Self {
            file: FILES.get_or_try_insert(config.file.clone(), start)?,
            cluster: config.cluster.clone(),
            rules: ArcSwap::new(rules),
        })
    }

    pub fn check_expression(flags: &ClusterOptions) -> Result<(), SetupError> {
        flags.oidc_allow_expression.iter().try_for_each(|text| compile(text).map(drop))
    }

    pub fn set_allow_lists(&self, config: &OidcConfig) -> Result<(), SetupError> {
        if self.rules.load().config != *config {
            self.rules.store(Rules::new(config)?);
        }
        Ok(())
    }

    pub fn generation(&self) -> PolicyGeneration {
        self.generation_with(&self.file.get())
    }

    pub(super) fn generation_with(&self, file: &Configuration) -> PolicyGeneration {
        (file.generation, self.rules.load().generation)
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

    pub fn issuers(&self) -> Vec<String> {
        self.file.get().issuers.iter().map(|issuer| issuer.provider.issuer().to_owned()).collect()
    }

    /// Each issuer, with the number of its keys or why they can't be read.
    pub async fn providers(&self) -> Vec<(String, Result<usize, String>)> {
        let file = self.file.share();
        let read = async |Issuer { provider, .. }: &Issuer| (provider.issuer().to_owned(), provider.count_keys().await);
        futures_util::future::join_all(file.issuers.iter().map(read)).await
    }

    /// The user of a token that was let in before, by the present rules. Its expiry and its key no longer count.
    pub async fn admit_again(self: &Arc<Self>, issuer: &str, claims: &Arc<[u8]>) -> Result<Identity, Refusal> {
        let file = self.file.share();
        let Some(index) = file.issuers.iter().position(|known| known.provider.issuer() == issuer) else {
            return Err(Reason::Issuer.because(format!("the authentication configuration no longer has {issuer}")));
        };
        let audiences = file.issuers[index].audiences_at(&self.cluster);
        if IdToken::named_among(claims, &audiences).is_empty() {
            return Err(Reason::Audience.because(format!("this cluster now takes {audiences:?}")));
        }
        let (this, claims) = (self.clone(), claims.clone());
        let admit = move || this.admit(&file.issuers[index], &claims, &this.cluster);
        evaluators::run(&self.cluster, Instant::now() + EVALUATOR_PATIENCE, admit).await?
    }

    /// The user of a token that `issuer` has signed, if that user may enter `cluster`.
    pub(super) fn admit(&self, issuer: &Issuer, payload: &[u8], cluster: &str) -> Result<Identity, Refusal> {
        let (user, mut variables) = self.identify(issuer, payload)?;
        self.allow(&user, &mut variables, cluster)?;
        Ok(user)
    }

    /// Whether both make the same user of every token.
    pub(in crate::authn) fn identifies_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
            && self.rules.load().config.host_prefix == other.rules.load().config.host_prefix
    }

    /// Of all clusters and as they are now, since one login has to do for them all.
    pub(super) fn any_allow_expression_reads(claim: &str) -> bool {
        EXPRESSIONS.values().iter().any(|expression| expression.selects(claim))
    }

    /// The token's user, and the variables for [`Self::allow`].
    pub(super) fn identify(&self, issuer: &Issuer, payload: &[u8]) -> Result<(Identity, Variables), Refusal> {
        let claims =
            serde_json::from_slice(payload).map_err(|_| Reason::Malformed.because("its claims are unreadable"))?;
        let rules = self.rules.load_full();
        let mut variables = Variables::new(&claims);
        let user = issuer.mapping.identity(&claims, &mut variables)?;
        let mut reserved = vec!["system:", "host:", &rules.config.host_prefix];
        reserved.retain(|prefix| !prefix.is_empty());
        reserved.dedup();
        issuer.mapping.check_names(&user, &reserved, &variables)?;
        Ok((user, variables))
    }

    pub(super) fn allow(&self, user: &Identity, variables: &mut Variables, cluster: &str) -> Result<(), Refusal> {
        let rules = self.rules.load_full();
        let allowed = rules.config.allow_groups.as_ref();
        let allowed: Option<Vec<_>> =
            allowed.map(|all| all.iter().filter_map(|it| fill_template(it, cluster)).collect());
        if allowed.iter().flatten().any(|group| user.groups.contains(group)) {
            return Ok(());
        }
        let mut causes = Vec::from_iter(allowed.map(|groups| format!("the user is in none of the groups {groups:?}")));
        if let Some(expression) = &rules.allow_expression {
            let (namespace, name) = split_name(cluster);
            variables.set_cluster(namespace, name);
            match expression.holds(variables) {
                Ok(true) => return Ok(()),
                Ok(false) => causes.push("--oidc-allow-expression is false".into()),
                Err(error) => causes.push(format!("--oidc-allow-expression fails: {error}")),
            }
        }
        if causes.is_empty() { Ok(()) } else { Err(Reason::ClusterNotAllowed.because(causes.join(", and "))) }
    }
}
