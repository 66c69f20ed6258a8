//! A kubeconfig's user that holds no secret, because kubectl asks a credential plugin for one.

use std::env;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};

use crate::authn::{IssuerSettings, issuers_in};
use crate::cli::console::tell;
use crate::config::oidc::fill_template;
use crate::error::SetupError;
use crate::kubeconfig::write::{EXEC_API_VERSION, Kubelogin, exec_user};

const API_VERSIONS: [&str; 2] = [EXEC_API_VERSION, "client.authentication.k8s.io/v1beta1"];

#[derive(Args)]
#[command(next_help_heading = "Logging in")]
#[group(conflicts_with_all = ["token_file", "from", "service_account", "duration", "audience"])]
pub struct ExecArgs {
    /// The provider's issuer URL [default: the only one in --authentication-config]
    #[arg(long, value_name = "URL", requires = "oidc")]
    oidc_issuer_url: Option<String>,

    /// The client ID at the provider [default: that issuer's only audience]
    #[arg(long, value_name = "ID", requires = "oidc")]
    oidc_client_id: Option<String>,

    /// Scopes to ask for besides openid, such as email,groups,offline_access
    #[arg(long, value_name = "SCOPE", value_delimiter = ',', requires = "oidc")]
    oidc_extra_scope: Vec<String>,

    /// The proxy's file, which has the issuer, its audience and its CA [default: $VESTIBULE_AUTHENTICATION_CONFIG]
    #[arg(long, value_name = "FILE", requires = "oidc")]
    authentication_config: Option<PathBuf>,

    /// One more argument for the plugin
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true, requires = "plugin")]
    exec_arg: Vec<String>,

    /// A variable for the plugin
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, requires = "plugin")]
    exec_env: Vec<(String, String)>,

    /// The version of ExecCredential that the plugin prints [default: client.authentication.k8s.io/v1]
    #[arg(long, value_name = "VERSION", value_parser = API_VERSIONS, hide_possible_values = true, requires = "plugin")]
    exec_api_version: Option<String>,
}

impl ExecArgs {
    /// Through kubelogin. `cluster` fills an audience that depends on it.
    pub fn oidc_user(&self, cluster: Option<&str>) -> Result<Value, SetupError> {
        let issuer = self.configured_issuer()?;
        let url = self.oidc_issuer_url.as_ref().or(issuer.as_ref().map(|issuer| &issuer.url)).ok_or_else(|| {
            SetupError::new("--oidc needs the provider", "add --oidc-issuer-url, or --authentication-config")
        })?;
        if !url.starts_with("https://") {
            return Err(SetupError::new("--oidc-issuer-url is not an https URL", "write it as in the iss claim"));
        }
        let audience = match issuer.as_ref().map(|issuer| issuer.audiences.as_slice()) {
            Some([only]) if cluster.is_some() || !only.contains('{') => {
                fill_template(only, cluster.unwrap_or_default())
            }
            _ => None,
        };
        let client = self.oidc_client_id.clone().or(audience).filter(|id| !id.trim().is_empty()).ok_or_else(|| {
            SetupError::new("--oidc needs the client ID", "add --oidc-client-id, with one of the issuer's audiences")
        })?;
        let login = Kubelogin {
            issuer: url.clone(),
            client_id: client,
            scopes: self.oidc_extra_scope.clone(),
            certificate_authority: issuer.as_ref().and_then(|issuer| issuer.certificate_authority.clone()),
        };
        tell("note: its users need the plugin kubelogin; `kubectl krew install oidc-login` installs it");
        Ok(self.user(Kubelogin::COMMAND, login.arguments()))
    }

    pub fn plugin_user(&self, command: &str) -> Result<Value, SetupError> {
        if command.trim().is_empty() || command.contains(char::is_whitespace) && !Path::new(command).is_file() {
            return Err(SetupError::new(
                "--exec takes the name of a program, and no shell reads it",
                "give the program alone, and each of its arguments as --exec-arg",
            ));
        }
        // kubectl would look for it beside the kubeconfig, wherever that is saved.
        let absolute = command.contains('/').then(|| std::path::absolute(command).ok()).flatten();
        Ok(self.user(absolute.as_deref().and_then(Path::to_str).unwrap_or(command), Vec::new()))
    }

    fn user(&self, command: &str, mut arguments: Vec<String>) -> Value {
        arguments.extend(self.exec_arg.iter().cloned());
        let mut user = exec_user(self.exec_api_version.as_deref().unwrap_or(EXEC_API_VERSION), command, &arguments);
        if !self.exec_env.is_empty() {
            let variables = self.exec_env.iter().map(|(name, value)| json!({"name": name, "value": value}));
            user["exec"]["env"] = variables.collect();
        }
        user
    }

    fn configured_issuer(&self) -> Result<Option<IssuerSettings>, SetupError> {
        let variable = || env::var_os("VESTIBULE_AUTHENTICATION_CONFIG").filter(|path| !path.is_empty());
        let Some(path) = self.authentication_config.clone().or_else(|| variable().map(PathBuf::from)) else {
            return Ok(None);
        };
        let mut issuers = issuers_in(&path)?;
        let all = issuers.iter().map(|issuer| issuer.url.as_str()).collect::<Vec<_>>().join(", ");
        issuers.retain(|issuer| self.oidc_issuer_url.as_ref().is_none_or(|url| *url == issuer.url));
        match <[_; 1]>::try_from(issuers) {
            Ok([issuer]) => Ok(Some(issuer)),
            Err(_) => Err(SetupError::new(
                format!("no single issuer of {} is chosen", path.display()),
                format!("set --oidc-issuer-url to one of: {all}"),
            )),
        }
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
