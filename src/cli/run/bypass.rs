//! Settings by which a command names a cluster or a user of its own. Kept, they would lead around the proxy, and
//! dropped, they would send the command to a cluster that it was not meant for. So they are refused.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::config::KubeSource;
use crate::error::SetupError;
use crate::kubeconfig;

/// Helm's and Terraform's.
const SERVER_VARIABLES: [&str; 3] = ["HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "KUBE_HOST"];
const CONTEXT_VARIABLES: [&str; 2] = ["HELM_KUBECONTEXT", "KUBE_CTX"];
const FILE_VARIABLES: [&str; 2] = ["KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS"];
/// Terraform's Kubernetes provider took this one before version 2.
const OLD_FILE_VARIABLE: &str = "KUBE_CONFIG";

const USE_KUBECONFIG: &str = "put the server and the credential into a kubeconfig";

pub fn check_arguments(arguments: &[OsString]) -> Result<(), SetupError> {
    // What follows a further `--` is for another program, as in `kubectl exec`.
    for argument in arguments.iter().take_while(|argument| *argument != "--") {
        let argument = argument.to_string_lossy();
        let flag = argument.split('=').next().unwrap_or_default();
        let fix = match flag {
            "--kubeconfig" | "-kubeconfig" => {
                "move it before the --, as in `vestibule run --kubeconfig FILE -- …`".into()
            }
            "--kube-apiserver" | "--kube-token" => format!("drop it, and {USE_KUBECONFIG}"),
            _ => continue,
        };
        return Err(SetupError::new(format!("the command's {flag} would lead around the proxy"), fix));
    }
    Ok(())
}

pub fn check_variables(source: &KubeSource) -> Result<(), SetupError> {
    if let Some((name, _)) = set_among(&SERVER_VARIABLES).next() {
        return Err(SetupError::new(
            format!("the variable {name} would lead around the proxy"),
            format!("unset it, and {USE_KUBECONFIG}"),
        ));
    }
    let ours: Vec<_> = kubeconfig::files(source).into_iter().map(resolved).collect();
    let names_others = |value: &OsString| env::split_paths(value).map(resolved).ne(ours.iter().cloned());
    match set_among(&FILE_VARIABLES).chain(old_file_variable()).find(|(_, value)| names_others(value)) {
        Some((name, _)) => Err(SetupError::new(
            format!("the variable {name} names another kubeconfig than the proxy would use"),
            "unset it, or name the same in KUBECONFIG or --kubeconfig",
        )),
        None => Ok(()),
    }
}

/// Pipelines often keep a kubeconfig's content under that name, so it counts only if it names a file.
pub fn old_file_variable() -> Option<(&'static str, OsString)> {
    set_among(&[OLD_FILE_VARIABLE]).find(|(_, value)| resolved(value.into()).is_file())
}

/// `context` is the one in use, and `wanted` that of `--context`.
pub fn check_context(context: &str, wanted: Option<&str>) -> Result<(), SetupError> {
    if let Some(wanted) = wanted.filter(|wanted| *wanted != context) {
        return Err(SetupError::new(
            format!("--context names {wanted:?}, but there is no kubeconfig, only the pod's own cluster"),
            "name a kubeconfig with --kubeconfig, or drop --context",
        ));
    }
    match set_among(&CONTEXT_VARIABLES).find(|(_, value)| value != context) {
        Some((name, value)) => Err(SetupError::new(
            format!("the variable {name} names the context {value:?}, but the proxy would use {context:?}"),
            "unset it, or name the same with --context",
        )),
        None => Ok(()),
    }
}

/// Helm gives its plugins all of its variables, and leaves blank those that are not set.
fn set_among(names: &[&'static str]) -> impl Iterator<Item = (&'static str, OsString)> {
    names.iter().filter_map(|&name| Some((name, env::var_os(name).filter(|value| !value.is_empty())?)))
}

/// Terraform expands a leading `~` itself.
fn resolved(path: PathBuf) -> PathBuf {
    let path = match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    };
    path.canonicalize().unwrap_or(path)
}
