//! What the operator has written: the flags, the clusters file and the allow lists' file. A change of either file has
//! all of it read again.

use futures_util::{StreamExt, stream};

use super::{DesiredClusters, Updates};
use crate::authn::OidcPolicy;
use crate::config::{ClusterConfig, ClusterOptions, ProcessOptions, ServingConfig, Template, file};
use crate::error::SetupError;
use crate::files::reload::{self, Sources};

pub struct Settings {
    /// With the allow lists of their file.
    pub flags: ClusterOptions,
    /// The clusters of the flags or the clusters file.
    pub listed: Vec<ClusterConfig>,
    /// With discovery, the flags are the defaults of the vclusters.
    pub template: Option<Template>,
}

impl Settings {
    /// The settings as they are now, and after each edit.
    pub fn open(process: &ProcessOptions, flags: &ClusterOptions) -> Result<(Self, Updates<Self>), SetupError> {
        let (process, flags) = (process.clone(), flags.clone());
        let (first, edits) = reload::watch(move |sources| Self::read(&process, &flags, sources))?;
        // Without a file the edits end at once, and the clusters would end with them.
        Ok((first, edits.chain(stream::pending()).boxed()))
    }

    /// All clusters that should exist, given the vclusters that discovery has found.
    pub fn apply_to(&self, mut found: DesiredClusters) -> DesiredClusters {
        if let Some(template) = &self.template {
            found.clusters.iter_mut().for_each(|vcluster| template.set_allow_lists(vcluster));
        }
        found.beside(&self.listed)
    }

    fn read(process: &ProcessOptions, flags: &ClusterOptions, sources: &mut Sources) -> Result<Self, SetupError> {
        let flags = flags.with_allow_lists(process.allow_lists_file.as_deref(), sources)?;
        OidcPolicy::check_expression(&flags)?;
        let discovers = process.discovery.discover_vclusters;
        let template = discovers.then(|| Template::new(&process.discovery, &flags)).transpose()?;
        let mut listed = match &process.config {
            Some(path) => {
                if !discovers {
                    file::check_flags(&flags)?;
                }
                let serving = ServingConfig::of_process(process, &flags)?;
                file::parse(path, &sources.read("--config", path)?, &serving, &flags, discovers)?
            }
            None if discovers => Vec::new(),
            None => vec![ClusterConfig::from_flags(&flags)?],
        };
        let mut stale_tokens = listed.iter_mut().filter_map(|cluster| cluster.stale_tokens.as_mut());
        stale_tokens.try_for_each(|settings| settings.place_in(process))?;
        Ok(Self { flags, listed, template })
    }
}
