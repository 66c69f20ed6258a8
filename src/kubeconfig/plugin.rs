//! Runs a kubeconfig's credential plugin. Nothing that it prints goes into an error, since that may be a token.
//!
//! kube can run one too, but it takes an empty certificate for a certificate, and panics over a token with a newline.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::temporal::Pieces;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};

use super::merge::yaml_options;
use super::schema::{Cluster, Exec, Text};
use crate::api::credentials::Token;
use crate::error::SetupError;
use crate::tls::pem::{Pair, Pem};

/// For a plugin that nobody attends to. A person at a terminal may take any time to log in.
const DEADLINE: Duration = Duration::from_secs(30);
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";
const TRY_KUBECTL: &str = "make `kubectl get --raw /version` work with this kubeconfig first";

pub struct Plugin {
    exec: Exec,
    /// For a plugin with `provideClusterInfo`.
    cluster: Option<Value>,
    /// Whether standard error is the kubeconfig's owner's, and no log.
    runs_for_owner: bool,
}

/// Has a token, a pair, or both.
pub struct ExecCredential {
    pub token: Option<Token>,
    pub pair: Option<Pair>,
    pub expiry: Option<SystemTime>,
}

#[derive(Deserialize)]
struct Output {
    status: Status,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: Text,
    client_certificate_data: Text,
    client_key_data: Text,
    expiration_timestamp: Text,
}

impl Plugin {
    /// `authority` is the cluster's CA as PEM.
    pub(super) fn new(exec: Exec, cluster: &Cluster, authority: Option<&str>, runs_for_owner: bool) -> Self {
        let cluster = (exec.provide_cluster_info == Some(true)).then(|| {
            let extension = cluster.extensions.0.iter().find(|extension| extension.name.0 == CLUSTER_EXTENSION);
            let keys = [
                ("server", cluster.server.get().map(Value::from)),
                ("tls-server-name", cluster.tls_server_name.get().map(Value::from)),
                ("insecure-skip-tls-verify", cluster.insecure_skip_tls_verify.map(Value::from)),
                ("certificate-authority-data", authority.map(|pem| STANDARD.encode(pem).into())),
                ("proxy-url", cluster.proxy_url.get().map(Value::from)),
                ("config", extension.and_then(|extension| extension.extension.clone())),
            ];
            keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
        });
        Self { exec, cluster, runs_for_owner }
    }

    /// Blocks until the plugin has ended, or has been killed at its deadline.
    pub fn run(&self) -> Result<ExecCredential, SetupError> {
        // Unless a person reads our standard error, it is the log, and no place for what a plugin may print.
        let is_attended = self.runs_for_owner || self.may_ask() && io::stderr().is_terminal();
        let failed = |cause: &str, fix: &str| {
            SetupError::new(format!("its credential plugin {} {cause}", self.exec.command.0), fix)
        };
        let mut command = self.command(is_attended);
        let output = if is_attended { command.output() } else { output_within(DEADLINE, &mut command) };
        let output = output.map_err(|error| {
            if error.kind() == io::ErrorKind::TimedOut {
                return failed(&format!("did not end within {DEADLINE:?}, and was killed"), TRY_KUBECTL);
            }
            let hint = self.exec.install_hint.get().filter(|_| error.kind() == io::ErrorKind::NotFound);
            let hint = hint.map(|hint| hint.split_whitespace().collect::<Vec<_>>().join(" "));
            failed(&format!("could not be started: {error}"), hint.as_deref().unwrap_or(TRY_KUBECTL))
        })?;
        if !output.status.success() {
            return Err(failed(&format!("failed with {}", output.status), TRY_KUBECTL));
        }
        ExecCredential::parse(&output.stdout)
            .map_err(|cause| failed(&format!("gave no usable credential: {cause}"), TRY_KUBECTL))
    }

    fn may_ask(&self) -> bool {
        self.exec.interactive_mode.0 != "Never"
    }

    fn command(&self, is_attended: bool) -> Command {
        let Exec { api_version, command, args, env, .. } = &self.exec;
        let is_interactive = is_attended && self.may_ask() && io::stdin().is_terminal();
        let mut spec = json!({"interactive": is_interactive});
        if let Some(cluster) = &self.cluster {
            spec["cluster"] = cluster.clone();
        }
        let info = json!({"kind": "ExecCredential", "apiVersion": api_version.0, "spec": spec});
        let stream = |is_shared| if is_shared { Stdio::inherit() } else { Stdio::null() };

        let mut command = Command::new(&command.0);
        command.args(args.0.iter().map(|argument| &argument.0));
        command.envs(env.0.iter().filter_map(|variable| Some((variable.name.get()?, &variable.value.0))));
        command.env("KUBERNETES_EXEC_INFO", info.to_string());
        command.stdin(stream(is_interactive)).stdout(Stdio::piped()).stderr(stream(is_attended));
        command
    }
}

/// A plugin is often a script, so what it has started is killed with it.
fn output_within(deadline: Duration, command: &mut Command) -> io::Result<process::Output> {
    let child = command.process_group(0).spawn()?;
    let (group, (sender, ended)) = (Pid::from_child(&child), mpsc::channel());
    let waiting = thread::Builder::new().spawn(move || sender.send(child.wait_with_output()));
    let output = waiting.and_then(|_| ended.recv_timeout(deadline).map_err(|_| io::ErrorKind::TimedOut.into()));
    output.inspect_err(|_| _ = kill_process_group(group, Signal::KILL))?
}

impl ExecCredential {
    fn parse(output: &[u8]) -> Result<Self, &'static str> {
        let Output { status } = serde_saphyr::from_slice_with_options(output, yaml_options())
            .map_err(|_| "its output is no ExecCredential with a status")?;
        let token = status.token.get().map(|token| Token::new(token.trim().as_bytes())).transpose();
        let token = token.map_err(|_| "its token has characters that no token has")?;
        let pair = match (status.client_certificate_data.get(), status.client_key_data.get()) {
            (Some(certificate), Some(key)) => Some(Pair {
                certificate: Pem::new("its credential plugin's clientCertificateData".into(), certificate),
                key: Pem::new("its credential plugin's clientKeyData".into(), key),
            }),
            _ if token.is_some() => None,
            _ => return Err("it printed neither a token nor a certificate with its key"),
        };
        let expiry = status.expiration_timestamp.get().map(expiry).transpose();
        Ok(Self { token, pair, expiry: expiry.map_err(|_| "its expirationTimestamp is not RFC 3339")?.flatten() })
    }
}

fn expiry(text: &str) -> Result<Option<SystemTime>, k8s_openapi::jiff::Error> {
    // Plugins write "never" as Go's zero time, or as the last day that RFC 3339 has.
    if matches!(Pieces::parse(text)?.date().year(), 1 | 9999) {
        return Ok(None);
    }
    Ok(Some(text.parse::<Timestamp>()?.into()))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_plugin_is_killed_at_its_deadline_with_all_that_it_has_started() {
        let (mut reader, writer) = io::pipe().unwrap();
        let script = "(sleep 20; echo survived) & wait";
        let output = output_within(Duration::from_millis(200), Command::new("sh").args(["-c", script]).stdout(writer));
        assert_eq!(output.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 0);
    }

    #[test]
    fn the_first_and_the_last_year_mean_never() {
        assert_eq!(expiry("0001-01-01T00:00:00Z").unwrap(), None);
        assert_eq!(expiry("9999-12-31T23:59:59Z").unwrap(), None);
        assert_eq!(expiry("1970-01-01T01:00:07+01:00").unwrap(), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(7)));
        assert!(expiry("tomorrow").is_err());
    }
}
