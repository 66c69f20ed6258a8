//! `vestibule kubeconfig`

mod exec;
mod issuer;
mod mint;
mod repoint;
mod tenant;
mod vcluster;

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::{ArgGroup, Args};
use http::Uri;
use serde_json::{Map, Value, json};

use self::exec::ExecArgs;
use self::issuer::IssuerArgs;
use self::mint::Account;
use super::console::{self, tell};
use super::files::{self, Destination};
use crate::clusters::source::discovery;
use crate::config::vcluster::VclusterId;
use crate::config::{self, units};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::staged::PRIVATE;
use crate::files::text::shell_word;
use crate::kubeconfig::write::{self, Context};
use crate::tls::pem::{self, Pem};

#[derive(Args)]
#[command(
    override_usage = "vestibule kubeconfig [OPTIONS] --server <URL> <--service-account|--token-file|--from> <VALUE>\n       \
                      vestibule kubeconfig [OPTIONS] --server <URL> <--oidc|--exec <COMMAND>>\n       \
                      vestibule kubeconfig [OPTIONS] --cluster <NAMESPACE/NAME> <--discovery-domain|--server> <VALUE>"
)]
#[command(group = ArgGroup::new("credential").args(["service_account", "token_file", "from", "oidc", "exec"]))]
#[command(group = ArgGroup::new("plugin").args(["oidc", "exec"]).conflicts_with_all(["duration", "audience"]))]
#[command(group = ArgGroup::new("source").required(true).multiple(true).args(["service_account", "token_file", "from", "oidc", "exec", "cluster"]))]
pub struct KubeconfigArgs {
    /// The proxy's URL as clients reach it, with the cluster's path prefix if it has one
    #[arg(long, value_name = "URL", value_parser = server, required_unless_present = "cluster")]
    server: Option<String>,

    /// The gateway's domain, in place of --server for a discovered vcluster
    #[arg(long, env = "VESTIBULE_DISCOVERY_DOMAIN", value_name = "DOMAIN", value_parser = config::domain)]
    discovery_domain: Option<String>,

    /// The CA of the proxy's certificate, which is embedded [default: that of --from, else the system's]
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,

    /// Trust the system's CAs, also in place of that of --from
    #[arg(long, conflicts_with = "certificate_authority")]
    system_ca: bool,

    /// The name to ask for and expect in the handshake [default: the URL's]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// The context to use in --kubeconfig, or to re-point in --from [default: the current one]
    #[arg(long, value_name = "NAME", conflicts_with = "token_file")]
    context: Option<String>,

    /// Name of the new cluster, user and context [default: the cluster's name if it is known, else vestibule]
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    name: Option<String>,

    /// The new context's namespace
    #[arg(short, long, value_name = "NAME", conflicts_with = "from")]
    namespace: Option<String>,

    /// Write this file, with mode 0600 [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,

    /// Mint a token for this service account
    #[arg(long, value_name = "NAMESPACE/NAME", help_heading = "Credential, one of")]
    service_account: Option<Account>,

    /// Embed the token in this file; - is standard input
    #[arg(long, value_name = "FILE", help_heading = "Credential, one of")]
    token_file: Option<PathBuf>,

    /// Keep all of this kubeconfig, and point its cluster at the proxy; - is standard input
    #[arg(long, value_name = "KUBECONFIG", help_heading = "Credential, one of")]
    from: Option<PathBuf>,

    /// Log in at an OpenID provider, through the plugin `kubectl oidc-login`
    #[arg(long, help_heading = "Credential, one of")]
    oidc: bool,

    /// Get each credential from this plugin
    #[arg(long, value_name = "COMMAND", help_heading = "Credential, one of")]
    exec: Option<String>,

    #[command(flatten)]
    login: ExecArgs,

    #[command(flatten)]
    issuer: IssuerArgs,

    /// Life of the token, at least 10m
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = units::timeout)]
    #[arg(conflicts_with_all = ["token_file", "from"], help_heading = "Minting")]
    duration: Duration,

    /// Audiences of the token [default: that cluster's own]
    #[arg(long, value_name = "AUDIENCE", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["token_file", "from"], help_heading = "Minting")]
    audience: Vec<String>,
}

pub async fn run(args: KubeconfigArgs) -> Result<(), SetupError> {
    let output = args.output.as_deref().filter(|path| *path != "-");
    let destination = output.map(|path| Destination::new(path, args.force)).transpose()?;
    let text = match args.issuer.vcluster()? {
        Some(id) => for_vcluster(&id, &args).await?,
        None => for_server(&args, output).await?,
    };
    let Some((destination, path)) = destination.zip(output) else { return console::print_documents(&text) };
    destination.write(&text, PRIVATE)?;
    tell(format_args!("wrote {}. Try: kubectl --kubeconfig {} auth whoami", path.display(), shell_word(path)));
    Ok(())
}

async fn for_server(args: &KubeconfigArgs, output: Option<&Path>) -> Result<String, SetupError> {
    let server =
        args.server.as_deref().ok_or_else(|| SetupError::new("--server is missing", "give the proxy's URL"))?;
    let cluster = cluster_settings(args, server)?;
    if let Some(user) = plugin_user(args)? {
        tenant::refuse(vcluster::at(server, args.discovery_domain.as_deref()).as_ref(), server, args)?;
        return new_kubeconfig(args, cluster, user);
    }
    let token = match (&args.from, &args.token_file, &args.service_account) {
        (Some(from), ..) => return repoint::repoint(from, args.context.as_deref(), cluster, args.system_ca, output),
        (_, Some(file), _) => files::read_token(file)?,
        (.., Some(account)) => mint::token(account, &args.issuer.upstream(args.context.as_deref())?, args).await?,
        (None, None, None) => {
            return Err(SetupError::new(
                "there is no credential",
                "add --service-account or --oidc, or name a discovered vcluster as --cluster NAMESPACE/NAME",
            ));
        }
    };
    new_kubeconfig(args, cluster, json!({"token": token}))
}

async fn for_vcluster(id: &VclusterId, args: &KubeconfigArgs) -> Result<String, SetupError> {
    let (given, domain) = (args.server.as_deref(), args.discovery_domain.as_deref());
    if let Some(user) = plugin_user(args)? {
        // The vcluster's own name is under its tenant's CA, so the domain itself stands for the gateway.
        let gateway = given.map(String::from).or(domain.map(|domain| format!("https://{domain}")));
        let server = vcluster::server(id, gateway.as_deref(), None)?;
        tenant::refuse(Some(id), &server, args)?;
        return new_kubeconfig(args, cluster_settings(args, &server)?, user);
    }
    let server = vcluster::server(id, given, domain)?;
    let mut cluster = cluster_settings(args, &server)?;
    let needs_its_ca = vcluster::has_own_certificate(id, &server, args.tls_server_name.as_deref())
        && args.certificate_authority.is_none()
        && !args.system_ca;
    let host = args.issuer.host(args.context.as_deref())?;
    let access = vcluster::secret(id, &host).await?;
    let authority = access.authority.iter().filter(|_| needs_its_ca);
    cluster.extend(authority.map(|ca| vcluster::data("certificate-authority", ca)));
    let user = match &args.service_account {
        Some(account) => json!({"token": mint::token(account, &discovery::upstream(id, &host).await?, args).await?}),
        None => vcluster::user(&access).into(),
    };
    new_kubeconfig(args, cluster, user)
}

fn plugin_user(args: &KubeconfigArgs) -> Result<Option<Value>, SetupError> {
    match &args.exec {
        Some(command) => args.login.plugin_user(command).map(Some),
        None => args.oidc.then(|| args.login.oidc_user(args.issuer.cluster.as_deref())).transpose(),
    }
}

/// The keys of the kubeconfig's `cluster` that the flags set.
fn cluster_settings(args: &KubeconfigArgs, server: &str) -> Result<Map<String, Value>, SetupError> {
    let authority = |path: &Path| {
        let certificates = Pem::read(&mut Sources::default(), "--certificate-authority", path)?.certificates()?;
        Ok::<_, SetupError>(STANDARD.encode(pem::text(&certificates)))
    };
    let settings = [
        ("server", Some(server.into())),
        ("tls-server-name", args.tls_server_name.clone()),
        ("certificate-authority-data", args.certificate_authority.as_deref().map(authority).transpose()?),
    ];
    Ok(settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect())
}

fn new_kubeconfig(args: &KubeconfigArgs, cluster: Map<String, Value>, user: Value) -> Result<String, SetupError> {
    if !cluster.contains_key("certificate-authority-data") && !args.system_ca {
        tell("note: without --certificate-authority, the server needs a certificate that the system trusts");
    }
    let served = args.server.as_deref().and_then(|server| vcluster::at(server, args.discovery_domain.as_deref()));
    let known = args.issuer.cluster.clone().or(served.map(|id| id.to_string()));
    let name = args.name.clone().or(known).unwrap_or_else(|| "vestibule".into());
    let users = Map::from_iter([(name.clone(), user)]);
    let context = Context { user: name.clone(), name, cluster, namespace: args.namespace.clone() };
    write::yaml(&write::document(&[context], &users))
}

fn server(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    let is_plain = |url: &Uri| url.host().is_some_and(|host| !host.is_empty()) && !text.contains(['@', '?', '#']);
    match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") && is_plain(&url) => Ok(text.into()),
        _ => Err("write https://HOST, https://HOST:PORT or https://HOST/PREFIX"),
    }
}
