//! From the claims of a verified token to a user, by one issuer's mappings and rules.

use std::collections::BTreeMap;

use super::expression::Variables;
use super::rules::{Claims, Rule, ValueFrom};
use super::schema::{ClaimMappings, JwtAuthenticator, PrefixedClaimOrExpression};
use crate::api::identity::{AUTHENTICATED, CREDENTIAL_ID, Identity};
use crate::authn::refusal::{Reason, Refusal};
use crate::error::SetupError;

pub struct Mapping {
    /// Of the issuer in the file.
    path: String,
    username: ValueFrom,
    groups: Option<ValueFrom>,
    uid: Option<ValueFrom>,
    extra: Vec<(String, ValueFrom)>,
    claim_rules: Vec<Rule>,
    user_rules: Vec<Rule>,
}

impl Mapping {
    pub fn new(path: &str, written: JwtAuthenticator) -> Result<Self, SetupError> {
        let ClaimMappings { username, groups, uid, extra } = written.claim_mappings;
        let at = |key: &str| format!("{path}.claimMappings.{key}");
        let prefix = uid.claim.as_ref().map(|_| String::new());
        let uid = PrefixedClaimOrExpression { claim: uid.claim, prefix, expression: uid.expression };
        let no_username = || SetupError::new("is missing", "give a claim and a prefix, or an expression");
        let mapping = Self {
            path: path.into(),
            username: ValueFrom::new(&at("username"), username)?.ok_or_else(|| no_username().within(at("username")))?,
            groups: ValueFrom::new(&at("groups"), groups)?,
            uid: ValueFrom::new(&at("uid"), uid)?,
            extra: each(&at("extra"), extra, ValueFrom::extra)?,
            claim_rules: each(
                &format!("{path}.claimValidationRules"),
                written.claim_validation_rules,
                Rule::for_claims,
            )?,
            user_rules: each(&format!("{path}.userValidationRules"), written.user_validation_rules, Rule::for_user)?,
        };
        if let Some(index) = repeated(mapping.extra.iter().map(|(key, _)| Some(key))) {
            return Err(SetupError::new("comes twice", "merge the two").within(at(&format!("extra[{index}].key"))));
        }
        let required = mapping.claim_rules.iter().map(|rule| match rule {
            Rule::Claim { name, .. } => Some(name),
            Rule::Expression { .. } => None,
        });
        if let Some(index) = repeated(required) {
            let error = SetupError::new("comes twice", "write an expression that allows either value");
            return Err(error.within(format!("{path}.claimValidationRules[{index}].claim")));
        }
        if mapping.username.selects("email") && !mapping.selects_email_verified() {
            let fix = "add the claim validation rule claims.?email_verified.orValue(true) == true";
            let error = SetupError::new("uses claims.email, but nothing checks claims.email_verified", fix);
            return Err(error.within(at("username.expression")));
        }
        Ok(mapping)
    }

    fn selects_email_verified(&self) -> bool {
        let mut sources = self.extra.iter().map(|(_, source)| source).chain([&self.username]);
        sources.any(|source| source.selects("email_verified"))
            || self.claim_rules.iter().any(|rule| rule.selects("email_verified"))
    }

    pub fn reads(&self, claim: &str) -> bool {
        let mut sources =
            self.extra.iter().map(|(_, source)| source).chain([&self.username]).chain(&self.groups).chain(&self.uid);
        let mut rules = self.claim_rules.iter();
        sources.any(|source| source.selects(claim) || matches!(source, ValueFrom::Claim { name, .. } if name == claim))
            || rules.any(|rule| rule.selects(claim) || matches!(rule, Rule::Claim { name, .. } if name == claim))
    }

    /// Leaves the user in `variables`.
    pub fn identity(&self, claims: &Claims, variables: &mut Variables) -> Result<Identity, Refusal> {
        let failed = |key: &str, why: String| Reason::Rule.because(format!("{}.{key}: {why}", self.path));
        let check = |key: &str, rules: &[Rule], variables: &Variables| {
            let mut outcomes = rules.iter().map(|rule| rule.check(claims, variables)).enumerate();
            outcomes.try_for_each(|(index, outcome)| outcome.map_err(|why| failed(&format!("{key}[{index}]"), why)))
        };
        check("claimValidationRules", &self.claim_rules, variables)?;
        let uid = self.uid.as_ref().map(|uid| uid.string(claims, variables)).transpose();
        let mut user = Identity {
            username: self.username(claims, variables).map_err(|why| failed("claimMappings.username", why))?,
            groups: self.groups(claims, variables).map_err(|why| failed("claimMappings.groups", why))?,
            uid: uid.map_err(|why| failed("claimMappings.uid", why))?.filter(|uid| !uid.is_empty()),
            extra: BTreeMap::new(),
        };
        if let Some(id) = claims.get("jti").and_then(|id| id.as_str()).filter(|id| !id.is_empty()) {
            user.extra.insert(CREDENTIAL_ID.into(), vec![format!("JTI={id}")]);
        }
        for (index, (key, source)) in self.extra.iter().enumerate() {
            let values = source.strings(claims, variables);
            let values = values.map_err(|why| failed(&format!("claimMappings.extra[{index}]"), why))?;
            user.extra.extend((!values.is_empty()).then(|| (key.clone(), values)));
        }
        variables.set_user(&user);
        check("userValidationRules", &self.user_rules, variables)?;
        // No binding can name an empty group, so leaving one out is not worth a warning.
        user.groups.retain(|group| !group.is_empty());
        Ok(user)
    }

    fn username(&self, claims: &Claims, variables: &Variables) -> Result<String, String> {
        let is_email = matches!(&self.username, ValueFrom::Claim { name, .. } if name == "email");
        if is_email && claims.get("email_verified").is_some_and(|verified| verified != true) {
            return Err("the claim email_verified is not true".into());
        }
        Some(self.username.string(claims, variables)?).filter(|name| !name.is_empty()).ok_or("it is empty".into())
    }

    fn groups(&self, claims: &Claims, variables: &Variables) -> Result<Vec<String>, String> {
        // Without the groups that it would fetch, a rule that bars one of them would pass.
        if let Some(ValueFrom::Claim { name, .. }) = &self.groups
            && !claims.contains_key(name)
            && let Some(names) = claims.get("_claim_names")
        {
            let sources = claims.get("_claim_sources").ok_or("the token has _claim_names but no _claim_sources")?;
            let endpoint = names.get(name).and_then(|source| sources.get(source.as_str()?)?.get("endpoint")?.as_str());
            if endpoint.is_some_and(|endpoint| !endpoint.is_empty()) {
                return Err(format!(
                    "the claim {name:?} is distributed, and the proxy fetches none; have the provider send fewer groups"
                ));
            }
        }
        self.groups.as_ref().map_or(Ok(Vec::new()), |groups| groups.strings(claims, variables))
    }

    /// Refuses a name with a `reserved` prefix that came from the token and not from the file.
    pub fn check_names(&self, user: &Identity, reserved: &[&str], variables: &Variables) -> Result<(), Refusal> {
        let groups = self.groups.as_ref().map(|source| ("groups", source, user.groups.as_slice()));
        for (key, source, names) in
            groups.into_iter().chain([("username", &self.username, std::slice::from_ref(&user.username))])
        {
            for prefix in reserved {
                let is_reserved =
                    |name: &&String| name.starts_with(prefix) && (key, name.as_str()) != ("groups", AUTHENTICATED);
                let names: Vec<_> = names.iter().filter(is_reserved).collect();
                if !names.is_empty() && !source.writes(prefix, &names, variables) {
                    return Err(Reason::ReservedName.because(format!(
                        "{}.claimMappings.{key} yields {names:?}, and the prefix {prefix:?} comes from the token",
                        self.path
                    )));
                }
            }
        }
        Ok(())
    }
}

fn each<W, T>(path: &str, written: Vec<W>, check: fn(&str, W) -> Result<T, SetupError>) -> Result<Vec<T>, SetupError> {
    written.into_iter().enumerate().map(|(index, item)| check(&format!("{path}[{index}]"), item)).collect()
}

/// The position of the first name that has come before.
fn repeated<'a>(mut names: impl Iterator<Item = Option<&'a String>>) -> Option<usize> {
    let mut seen = std::collections::BTreeSet::new();
    names.position(|name| name.is_some_and(|name| !seen.insert(name)))
}
