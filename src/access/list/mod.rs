//! Finds the vclusters in which the host grants a person anything, without a review for each.
//!
//! Reviews ask about the whole host, and about what `index` does not know. A review for each binding would let a tenant
//! set the cost of everyone's list.

mod index;
mod rbac;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use self::index::{Rbac, RbacIndex, Unknown};
use super::host::{DENIAL_LIFETIME, attributes, party_of};
use super::role::Role;
use crate::apiserver::{Apiserver, Finding, Lookup};
use crate::authn::{AccessReviewer, Decision, Digest, Person, Reason, Refusal};
use crate::config::Authentication;
use crate::config::vcluster::VclusterId;
use crate::limits::{Gate, GateLimits};

const GRANT_LIFETIME: Duration = Duration::from_secs(5);
const REVIEWS_AT_ONCE: usize = 8;
/// The reviews that one list may spend on vclusters whose roles and bindings are not known.
const MOST_GUESSES: usize = 400;
/// How many vclusters of an overfull namespace are asked about by name. Its tenant must not break the lists of others.
const MOST_NAMES_IF_OVERFULL: usize = 4;

pub struct GrantFinder {
    index: RbacIndex,
    reviewer: AccessReviewer,
    answers: Lookup<Digest, bool, Refusal>,
    /// Apart from the gates of requests, so that no list holds one up.
    gate: Gate,
}

/// Whether a person has a role. Without a namespace or a name, that is in all of them.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
struct Question<'a> {
    role: Role,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

/// What the host's roles and bindings say about a person.
#[derive(Default)]
struct Survey<'a> {
    granted: HashSet<&'a VclusterId>,
    /// Each vcluster that is in doubt with its questions, the first one last.
    open: Vec<(&'a VclusterId, Vec<Question<'a>>)>,
}

impl GrantFinder {
    pub fn start(host: Apiserver, scopes: &[&'static str], config: &Authentication) -> Self {
        let limits = GateLimits::new(Some(config.max_review_rate), config.max_reviews_in_flight);
        Self {
            index: RbacIndex::start(&host, scopes),
            answers: Lookup::new(config.cache_size, GRANT_LIFETIME, DENIAL_LIFETIME, &host.memory),
            reviewer: AccessReviewer::new(Apiserver { timeout: config.review_timeout, ..host }, "list"),
            gate: Gate::new(limits.divided_by(4)),
        }
    }

    /// Those of `vclusters` that the person may enter. A review that fails is an error.
    pub async fn granted<'a>(
        &self,
        person: &Arc<Person>,
        vclusters: &[&'a VclusterId],
    ) -> Result<HashSet<&'a VclusterId>, Refusal> {
        for role in Role::HIGHEST_FIRST {
            if self.ask(person, Question { role, namespace: None, name: None }).await? {
                return Ok(vclusters.iter().copied().collect());
            }
        }
        let Survey { mut granted, mut open } = self.index.read(|rbac| survey(rbac, person, vclusters))?;
        let mut answers = HashMap::new();
        // Each round asks one question for each vcluster that is left, and vclusters share what they have in common.
        while !open.is_empty() {
            let next = open.iter().filter_map(|(_, questions)| questions.last().copied());
            let new: HashSet<_> = next.filter(|question| !answers.contains_key(question)).collect();
            let asking: Vec<_> = new.into_iter().map(|question| self.answer(person, question)).collect();
            let answered: Vec<_> = stream::iter(asking).buffer_unordered(REVIEWS_AT_ONCE).try_collect().await?;
            answers.extend(answered);
            open.retain_mut(|(vcluster, questions)| {
                let is_granted = questions.pop().is_some_and(|question| answers.get(&question) == Some(&true));
                granted.extend(is_granted.then_some(*vcluster));
                !is_granted && !questions.is_empty()
            });
        }
        Ok(granted)
    }

    async fn answer<'a>(&self, person: &Arc<Person>, question: Question<'a>) -> Result<(Question<'a>, bool), Refusal> {
        Ok((question, self.ask(person, question).await?))
    }

    async fn ask(&self, person: &Arc<Person>, question: Question<'_>) -> Result<bool, Refusal> {
        let key = Digest::of_value(&(person.digest, question));
        let attributes = attributes(question.role, question.namespace, question.name);
        let (reviewer, gate, person) = (self.reviewer.clone(), self.gate.clone(), person.clone());
        let review = async move {
            match reviewer.decide(&[&gate], party_of(&person), &person.identity, attributes).await? {
                Decision::Allow => Ok(Finding::new(true, true)),
                Decision::Deny => Ok(Finding::new(false, false)),
                Decision::Unknown(failure) => Err(failure),
            }
        };
        self.answers.get_or_ask(key, review).await
    }
}

fn survey<'a>(rbac: &Rbac, person: &Person, vclusters: &[&'a VclusterId]) -> Result<Survey<'a>, Refusal> {
    let (subjects, mut survey) = (rbac::subjects_of(&person.identity), Survey::default());
    let (mut grants, mut guesses, mut overfull) = (HashMap::new(), HashSet::new(), HashMap::<_, usize>::new());
    'vclusters: for &vcluster in vclusters {
        let (name, mut questions) = (vcluster.name.as_str(), Vec::new());
        let digest = Digest::of_value(name);
        for namespace in [None, Some(vcluster.namespace.as_str())] {
            let each_role = |name| Role::HIGHEST_FIRST.map(|role| Question { role, namespace, name });
            match grants.entry(namespace).or_insert_with(|| rbac.grants(namespace.unwrap_or_default(), &subjects)) {
                Ok(grants) if grants.iter().any(|names| names.contains(&digest)) => {
                    survey.granted.insert(vcluster);
                    continue 'vclusters;
                }
                Ok(_) => {}
                Err(Unknown::Overfull) => {
                    let seen = overfull.entry(namespace).or_default();
                    *seen += 1;
                    if *seen <= MOST_NAMES_IF_OVERFULL {
                        questions.extend(each_role(Some(name)));
                    }
                    questions.extend(each_role(None));
                }
                Err(Unknown::Unwatched(resource)) => {
                    questions.extend(each_role(Some(name)));
                    guesses.extend(each_role(Some(name)));
                    if guesses.len() > MOST_GUESSES {
                        return Err(Reason::ListIncomplete.because(format!(
                            "the host's {resource} are not known, and there are too many vclusters to ask about each. \
                             Fix: if this lasts, let the gateway list and watch {resource} there"
                        )));
                    }
                }
            }
        }
        survey.open.push((vcluster, questions));
    }
    Ok(survey)
}
