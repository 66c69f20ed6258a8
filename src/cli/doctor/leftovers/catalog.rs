//! What an upstream serves, from its discovery.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde::Deserialize;

use super::REQUESTS_AT_ONCE;
use crate::apiserver::ApiError;
use crate::apiserver::list_watch::root_of;
use crate::cli::doctor::probe::Probe;

/// Room for tens of thousands of resources.
const LARGEST_CATALOG: usize = 16 << 20;

pub struct Catalog {
    /// In the upstream's order of preference. The core group's name is empty.
    versions: Vec<(String, Result<Resources, ApiError>)>,
}

#[derive(Deserialize)]
struct Resources {
    resources: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    verbs: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
}

impl Catalog {
    pub async fn read(api: &Probe) -> Result<Self, ApiError> {
        let list: APIGroupList = api.read("/apis").await?;
        let listed = list.groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
        let read = async |version: String| {
            let resources = api.read::<Resources>(&root_of(&version)).await;
            (version, resources)
        };
        let mut answers = stream::iter([String::new()].into_iter().chain(listed)).map(read).buffered(REQUESTS_AT_ONCE);
        let (mut versions, mut size) = (Vec::new(), 0);
        while let Some((version, answer)) = answers.next().await {
            size += answer.as_ref().map_or_else(|error| error.detail.len(), Resources::size);
            if size > LARGEST_CATALOG {
                return Err(ApiError::unusable("the upstream's discovery is too large"));
            }
            versions.push((version, answer));
        }
        Ok(Self { versions })
    }

    /// The resources and subresources of a version. `None` if it is listed and did not answer.
    pub fn names(&self, api_version: &str) -> Option<Vec<&str>> {
        match self.versions.iter().find(|(listed, _)| listed == api_version) {
            Some((_, answer)) => Some(answer.as_ref().ok()?.entries().map(|entry| entry.name.as_str()).collect()),
            None => Some(Vec::new()),
        }
    }

    /// Each resource that keeps objects, in its preferred version.
    pub fn stored(&self) -> Vec<Resource<'_>> {
        let (mut stored, mut seen) = (Vec::new(), HashSet::new());
        for (api_version, resources) in &self.versions {
            let entries = resources.iter().flat_map(Resources::entries).filter(|entry| entry.is_stored());
            let resources = entries.map(|entry| Resource { api_version, plural: &entry.name });
            stored.extend(resources.filter(|resource| seen.insert((resource.group(), resource.plural))));
        }
        stored
    }

    pub fn unanswered(&self) -> impl Iterator<Item = (String, &ApiError)> {
        self.versions.iter().filter_map(|(version, answer)| Some((root_of(version), answer.as_ref().err()?)))
    }
}

impl Resources {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.resources.iter().flatten()
    }

    fn size(&self) -> usize {
        let words = self.entries().flat_map(|entry| entry.verbs.iter().flatten().chain([&entry.name]));
        words.map(|word| size_of::<String>() + word.len()).sum()
    }
}

impl Entry {
    /// As the garbage collector decides it.
    fn is_stored(&self) -> bool {
        ["list", "watch", "delete"].iter().all(|verb| self.verbs.iter().flatten().any(|has| has == verb))
    }
}

impl<'a> Resource<'a> {
    pub fn group(&self) -> &'a str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// As kubectl takes it.
    pub fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group()).trim_end_matches('.').into()
    }
}
