//! The clusters file of `--config`.

mod blank;
mod neighbours;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::Path;

use clap::{Args, Command};
use serde::Deserialize;

use self::blank::{Outline, place};
use super::cluster::{ClusterConfig, UpstreamConfig};
use super::options::ClusterOptions;
use super::policy::Policy;
use super::process::ProcessOptions;
use super::serving::{ServingConfig, certificate_name};
use super::yaml;
use crate::error::SetupError;
use crate::files::text::without_closing_separators;

const API_VERSION: &str = "vestibule/v1";
/// The keys of a cluster that are no flags.
const FILE_KEYS: [&str; 3] = ["name", "serverNames", "pathPrefix"];
/// First segments of the Kubernetes API's own paths, which a prefix must not capture.
const API_ROOTS: [&str; 10] =
    ["api", "apis", "healthz", "livez", "readyz", "version", "openapi", "openid", "metrics", ".well-known"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    api_version: Option<String>,
}

/// Refuses flags that a clusters file would silently leave without effect.
pub fn check_flags(flags: &ClusterOptions) -> Result<(), SetupError> {
    let mut inherited = ClusterOptions {
        tls_cert_file: flags.tls_cert_file.clone(),
        tls_private_key_file: flags.tls_private_key_file.clone(),
        tls_ca_cert_file: flags.tls_ca_cert_file.clone(),
        tls_ca_key_file: flags.tls_ca_key_file.clone(),
        tls_san: flags.tls_san.clone(),
        ..ClusterOptions::default()
    };
    inherited.inherit(flags);
    if *flags != inherited {
        return Err(SetupError::new(
            "--config is combined with a flag or variable that describes one cluster",
            "move the upstream, authentication, host and repair settings into the file's clusters",
        ));
    }
    Ok(())
}

/// Relative file names count from the directory of `path`. `serving` is the process's own certificate.
pub fn parse(
    path: &Path,
    text: &str,
    serving: &ServingConfig,
    flags: &ClusterOptions,
    beside_vclusters: bool,
) -> Result<Vec<ClusterConfig>, SetupError> {
    let clusters = entries(path, text).and_then(|mut entries| {
        entries.iter_mut().for_each(|options| options.inherit(flags));
        clusters(&entries, serving, beside_vclusters)
    });
    clusters.map_err(|error| error.within(path.display()))
}

/// Each cluster's name and upstream, for a command that does not know the flags of the proxy that reads the file.
pub fn upstreams(path: &Path, text: &str) -> Result<Vec<(String, UpstreamConfig)>, SetupError> {
    let upstream = |(index, options): (usize, &ClusterOptions)| {
        // These may depend on the proxy's --authentication-config.
        let options = &ClusterOptions { oidc_allow_groups: None, oidc_allow_expression: None, ..options.clone() };
        let resolved = check_required(options).and_then(|()| ClusterConfig::resolve(options).map_err(with_keys));
        Ok((options.name.clone(), resolved.map_err(|error| error.within(place(index, &options.name)))?.upstream))
    };
    let upstreams = entries(path, text).and_then(|entries| entries.iter().enumerate().map(upstream).collect());
    upstreams.map_err(|error| error.within(path.display()))
}

impl ClusterConfig {
    /// Makes an error about this cluster name its settings as the user wrote them.
    pub fn reword(&self, error: SetupError) -> SetupError {
        if self.policy.names_keys { with_keys(error) } else { error }
    }
}

/// Rewords an error about a cluster of the file, so that it names keys where it named flags.
fn with_keys(error: SetupError) -> SetupError {
    let keys = keys_and_flags::<ClusterOptions>();
    let reword = |word: &str| {
        let (flag, rest) = word.split_at(word.find(|c: char| c != '-' && !c.is_alphabetic()).unwrap_or(word.len()));
        let key = keys.iter().find(|(_, known)| known == flag);
        key.map_or(word.into(), |(key, _)| format!("{key}{}", rest.replacen('=', ": ", 1)))
    };
    let [problem, fix] = [error.problem, error.fix].map(|text| text.split_inclusive(' ').map(reword).collect());
    SetupError { problem, fix }
}

fn keys_and_flags<A: Args>() -> Vec<(String, String)> {
    let spell = |long: &str| {
        let mut words = long.split('-');
        let first = words.next().unwrap_or_default().to_owned();
        let key = words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..]);
        (key, format!("--{long}"))
    };
    A::augment_args(Command::new("serve")).get_arguments().filter_map(|flag| flag.get_long().map(spell)).collect()
}

fn entries(path: &Path, text: &str) -> Result<Vec<ClusterOptions>, SetupError> {
    let (directory, text) = (path.parent().unwrap_or(Path::new("")), without_closing_separators(text));
    // The version comes first, so that a newer file is not blamed for its keys.
    let version = serde_saphyr::from_str::<Versioned>(text).map_err(|error| yaml_error(error, text))?.api_version;
    if let Some(other) = version.as_ref().filter(|version| *version != API_VERSION) {
        return Err(SetupError::new(
            format!("apiVersion {other:?} is not known to this release"),
            format!("write apiVersion: {API_VERSION}"),
        ));
    }
    let keys = keys_and_flags::<ClusterOptions>();
    let is_known = |key: &str| FILE_KEYS.contains(&key) || keys.iter().any(|(known, _)| known == key);
    let outline = serde_saphyr::from_str::<Outline>(text).map_err(|error| yaml_error(error, text))?;
    if version.is_none() {
        return Err(SetupError::new("apiVersion is missing", format!("begin the file with apiVersion: {API_VERSION}")));
    }
    // A file that is cut short as it is written must not remove every cluster.
    if outline.clusters.is_none() {
        return Err(SetupError::new(
            "clusters is blank or missing",
            "list the clusters, or write clusters: [] for none",
        ));
    }
    let mut entries = outline.omissions(is_known)?.entries(text).map_err(|error| yaml_error(error, text))?;
    entries.iter_mut().flat_map(ClusterOptions::files_mut).for_each(|file| *file = directory.join(&file));
    Ok(entries)
}

fn clusters(
    entries: &[ClusterOptions],
    serving: &ServingConfig,
    beside_vclusters: bool,
) -> Result<Vec<ClusterConfig>, SetupError> {
    let has_neighbours = beside_vclusters || entries.len() > 1;
    let mut clusters = Vec::<ClusterConfig>::new();
    for (index, options) in entries.iter().enumerate() {
        let cluster = cluster(options, serving).and_then(|new| {
            if has_neighbours {
                neighbours::check_bounded(&new).map_err(with_keys)?;
            }
            clusters.iter().try_for_each(|earlier| neighbours::check_apart(earlier, &new))?;
            Ok(new)
        });
        clusters.push(cluster.map_err(|error| error.within(place(index, &options.name)))?);
    }
    Ok(clusters)
}

fn check_required(options: &ClusterOptions) -> Result<(), SetupError> {
    if !is_plain_segment(&options.name) {
        return Err(SetupError::new("name is missing or not valid", "give it a name of letters, digits and -._"));
    }
    if options.kubeconfig.is_none() {
        return Err(SetupError::new("kubeconfig is missing", "name the kubeconfig of this cluster's upstream"));
    }
    Ok(())
}

fn cluster(options: &ClusterOptions, inherited: &ServingConfig) -> Result<ClusterConfig, SetupError> {
    check_required(options)?;
    options.check_authenticators().map_err(with_keys)?;
    let server_names =
        options.server_names.iter().map(|name| server_name(name, inherited)).collect::<Result<_, _>>()?;
    let serving =
        Some(ServingConfig::resolve(options, inherited).map_err(with_keys)?).filter(|serving| serving != inherited);
    if serving.is_some() && options.server_names.is_empty() {
        return Err(SetupError::new(
            "it has its own certificate but no serverNames, and a handshake knows no path",
            "add serverNames, or give the certificate as flags",
        ));
    }
    Ok(ClusterConfig {
        server_names,
        path_prefix: options.path_prefix.as_deref().map(path_prefix).transpose()?.unwrap_or_default(),
        serving,
        policy: Policy::FILE,
        ..ClusterConfig::resolve(options).map_err(with_keys)?.named(options.name.clone())
    })
}

fn server_name(text: &str, shared: &ServingConfig) -> Result<String, SetupError> {
    let name = certificate_name(text).ok().filter(|name| !name.starts_with('*')).ok_or_else(|| {
        SetupError::new(
            format!("serverNames has {text:?}, which is not a host name"),
            "write the bare name, without scheme, port or wildcard",
        )
    })?;
    // A handshake carries no address, so such a client always gets the shared certificate.
    if name.parse::<IpAddr>().is_ok() && matches!(shared, ServingConfig::Issued { names, .. } if !names.contains(&name))
    {
        return Err(SetupError::new(
            format!("serverNames has the address {name}, which only the shared certificate can cover"),
            format!("start the proxy with --tls-san={name}, or use a DNS name"),
        ));
    }
    Ok(name)
}

fn path_prefix(text: &str) -> Result<String, SetupError> {
    let inner = text.trim_matches('/');
    if !inner.split('/').all(is_plain_segment) || inner.split('/').next().is_some_and(|root| API_ROOTS.contains(&root))
    {
        return Err(SetupError::new(
            format!("pathPrefix {text:?} is not a plain path, or is one of the Kubernetes API's own"),
            "write a path of letters, digits and -._ such as /clusters/blue",
        ));
    }
    Ok(format!("/{inner}"))
}

fn is_plain_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn yaml_error(error: serde_saphyr::Error, text: &str) -> SetupError {
    let mut explained = yaml::explain(&error, text);
    if let serde_saphyr::Error::SerdeUnknownField { field, .. } = error.without_snippet()
        && let Some((_, flag)) = keys_and_flags::<ProcessOptions>().into_iter().find(|(key, _)| key == field)
    {
        explained.fix = format!("it holds for all clusters, so give it as the flag {flag}");
    }
    explained
}
