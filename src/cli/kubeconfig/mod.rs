//! `vestibule kubeconfig`

mod issuer;
mod mint;
mod repoint;

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::{ArgGroup, Args};
use http::Uri;
use serde_json::{Map, Value, json};

use self::issuer::IssuerArgs;
use self::mint::Account;
use super::console::{self, tell};
use super::files::{self, Destination};
use crate::config::units;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::staged::PRIVATE;
use crate::files::text::shell_word;
use crate::tls::pem::Pem;

#[derive(Args)]
#[command(
    override_usage = "vestibule kubeconfig [OPTIONS] --server <URL> <--service-account|--token-file|--from> <VALUE>"
)]
#[command(group = ArgGroup::new("credential").required(true).args(["service_account", "token_file", "from"]))]
pub struct KubeconfigArgs {
    /// The proxy's URL as clients reach it, with the cluster's path prefix if it has one
    #[arg(long, value_name = "URL", value_parser = server)]
    server: String,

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

    /// Name of the new cluster, user and context
    #[arg(long, value_name = "NAME", default_value = "vestibule", conflicts_with = "from")]
    name: String,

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
    let cluster = cluster_settings(&args)?;
    let text = match (&args.from, &args.token_file, &args.service_account) {
        (Some(from), ..) => repoint::repoint(from, args.context.as_deref(), cluster, args.system_ca, output)?,
        (_, Some(file), _) => new_kubeconfig(&args, cluster, &files::read_token(file)?)?,
        (.., Some(account)) => new_kubeconfig(&args, cluster, &mint::token(account, &args).await?)?,
        (None, None, None) => return Err(SetupError::new("there is no credential", "see --help")),
    };
    let Some((destination, path)) = destination.zip(output) else { return console::print(text.as_bytes()) };
    destination.write(&text, PRIVATE)?;
    tell(format_args!("wrote {}. Try: kubectl --kubeconfig {} auth whoami", path.display(), shell_word(path)));
    Ok(())
}

/// The keys of the kubeconfig's `cluster` that the flags set.
fn cluster_settings(args: &KubeconfigArgs) -> Result<Map<String, Value>, SetupError> {
    let authority = |path: &Path| {
        let certificates = Pem::read(&mut Sources::default(), "--certificate-authority", path)?.certificates()?;
        Ok::<_, SetupError>(STANDARD.encode(files::pem_text(&certificates)))
    };
    let settings = [
        ("server", Some(args.server.clone())),
        ("tls-server-name", args.tls_server_name.clone()),
        ("certificate-authority-data", args.certificate_authority.as_deref().map(authority).transpose()?),
    ];
    Ok(settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect())
}

fn new_kubeconfig(args: &KubeconfigArgs, cluster: Map<String, Value>, token: &str) -> Result<String, SetupError> {
    if args.certificate_authority.is_none() && !args.system_ca {
        tell("note: without --certificate-authority, the server needs a certificate that the system trusts");
    }
    let name = &args.name;
    let mut context = json!({"cluster": name, "user": name});
    if let Some(namespace) = &args.namespace {
        context["namespace"] = json!(namespace);
    }
    yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    }))
}

fn yaml(kubeconfig: &Value) -> Result<String, SetupError> {
    // Each value stays on its key's line, as kubectl writes it and as scripts expect it.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    // The serializer's own message could quote a credential.
    serde_saphyr::to_string_with_options(kubeconfig, options)
        .map_err(|_| SetupError::new("the kubeconfig can't be written as YAML", "check the names that you gave"))
}

fn server(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    let is_plain = |url: &Uri| url.host().is_some_and(|host| !host.is_empty()) && !text.contains(['@', '?', '#']);
    match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") && is_plain(&url) => Ok(text.into()),
        _ => Err("write https://HOST, https://HOST:PORT or https://HOST/PREFIX"),
    }
}
