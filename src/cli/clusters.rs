//! `vestibule clusters`: each cluster with its URL, state and reason.

use clap::Args;
use futures_util::{StreamExt, stream};

use super::console::{self, tell};
use super::table::{self, Format};
use super::{Settings, local};
use crate::clusters::source::ClusterSources;
use crate::clusters::{Listing, probe};
use crate::config::ClusterConfig;
use crate::error::SetupError;

const PROBES_AT_ONCE: usize = 32;

#[derive(Args)]
pub struct ClustersArgs {
    // First, so that only these get variables.
    #[command(flatten)]
    settings: Settings,

    /// Form of the list
    #[arg(short, long, value_name = "FORMAT", default_value = "table", help_heading = None::<&str>)]
    output: Format,
}

pub async fn run(args: ClustersArgs) -> Result<(), SetupError> {
    let listings = match local::ask(args.settings.process.admin_listen, "clusters").await? {
        Some(listings) => listings,
        None => look(args.settings).await?,
    };
    let cells = |Listing { name, url, status }: Listing| [name, url, status.state.label().into(), status.reason];
    match args.output {
        Format::Json => console::print(&format!("{:#}\n", serde_json::json!({"clusters": listings}))),
        Format::Table if listings.is_empty() => {
            tell("No clusters were found.");
            Ok(())
        }
        Format::Table => {
            console::print(&table::render(["NAME", "URL", "STATE", "REASON"], listings.into_iter().map(cells)))
        }
    }
}

/// What a proxy with these settings would find from here.
async fn look(Settings { cluster: flags, mut process }: Settings) -> Result<Vec<Listing>, SetupError> {
    process.discovery.discover_vclusters |= process.discovery.discovery_kubeconfig.is_some();
    process.check()?;
    tell(format_args!("note: no proxy runs here at {}, so each cluster is asked from here", process.admin_listen));
    let sources = ClusterSources::open(&process, &flags)?;
    if let Some(discovery) = &sources.discovery {
        tell(format_args!("note: the host is {}", discovery.describe_host()));
    }
    let host = sources.host();
    let listing = async |config: ClusterConfig| Listing::new(&config, probe::status(&config, host.as_ref()).await);
    Ok(stream::iter(sources.snapshot(None).await?).map(listing).buffered(PROBES_AT_ONCE).collect().await)
}
