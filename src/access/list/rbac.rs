//! What is kept of the host's roles and bindings. Tenants write some of them, so names are hashed.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use serde::Deserialize;

use crate::access::host::{GROUP, RESOURCE};
use crate::access::role::Role;
use crate::api::identity::Identity;
use crate::authn::Digest;

const WILDCARD: &str = "*";

/// A role or a binding, of either scope.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    rules: Option<Vec<PolicyRule>>,
    role_ref: Option<RoleRef>,
    subjects: Option<Vec<Subject>>,
}

pub enum Object {
    /// The clusters that each of its verbs is for.
    Role(Vec<Names>),
    Binding(Binding),
}

pub struct Binding {
    pub subjects: Names,
    pub is_to_cluster_role: bool,
    pub role: Digest,
}

pub enum Names {
    All,
    Only(Vec<Digest>),
}

impl Object {
    /// Roughly the bytes that it takes.
    pub fn size(&self) -> usize {
        let heap = match self {
            Self::Role(grants) => grants.iter().map(|names| size_of::<Names>() + names.heap_size()).sum(),
            Self::Binding(binding) => binding.subjects.heap_size(),
        };
        size_of::<(Digest, Self)>() + heap
    }
}

impl Names {
    fn heap_size(&self) -> usize {
        match self {
            Self::All => 0,
            Self::Only(names) => names.capacity() * size_of::<Digest>(),
        }
    }

    pub fn contains(&self, name: &Digest) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}

impl Written {
    /// None for a role that says nothing about `clusters`.
    pub fn keep(self, namespace: &str) -> Option<Object> {
        let Some(RoleRef { kind, name, .. }) = self.role_ref else {
            let rules = self.rules.unwrap_or_default();
            let grants: Vec<_> = Role::HIGHEST_FIRST.into_iter().filter_map(|role| grant(&rules, role)).collect();
            return (!grants.is_empty()).then_some(Object::Role(grants));
        };
        let subjects = self.subjects.iter().flatten().map(|bound| subject(bound, namespace));
        Some(Object::Binding(Binding {
            subjects: Names::Only(subjects.collect()),
            is_to_cluster_role: kind == "ClusterRole",
            role: Digest::of_value(name.as_str()),
        }))
    }
}

fn grant(rules: &[PolicyRule], role: Role) -> Option<Names> {
    let has = |list: &[String], wanted: &str| list.iter().any(|entry| entry == wanted || entry == WILDCARD);
    let applies = |rule: &&PolicyRule| {
        has(rule.api_groups.as_deref().unwrap_or_default(), GROUP)
            && has(rule.resources.as_deref().unwrap_or_default(), RESOURCE)
            && has(&rule.verbs, role.verb())
    };
    let mut names = Vec::new();
    for rule in rules.iter().filter(applies) {
        match rule.resource_names.as_deref().unwrap_or_default() {
            [] => return Some(Names::All),
            listed => names.extend(listed.iter().map(|name| Digest::of_value(name.as_str()))),
        }
    }
    (!names.is_empty()).then_some(Names::Only(names))
}

fn subject(Subject { kind, name, namespace, .. }: &Subject, of_binding: &str) -> Digest {
    if kind != "ServiceAccount" {
        return named(kind, name);
    }
    let namespace = namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or(of_binding);
    named("User", &Identity::service_account(namespace, name).username)
}

/// Each subject by which a binding can name `person`.
pub fn subjects_of(person: &Identity) -> Vec<Digest> {
    let groups = person.groups.iter().map(|group| named("Group", group));
    groups.chain([named("User", &person.username)]).collect()
}

fn named(kind: &str, name: &str) -> Digest {
    Digest::of_value(&(kind, name))
}
