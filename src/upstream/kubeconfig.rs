//! Finds an apiserver, and the proxy's credential for it, in a kubeconfig or in the pod.
//!
//! kube can do this alone. Doing it here notes every file for reloading, names it in errors, and quotes none of it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecInteractiveMode, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use crate::config::{ACCOUNT_DIR, KubeSource, UpstreamConfig};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text;
use crate::tls::pem::{Pair, Pem};

pub struct Access {
    /// Its token is read already, and its client certificate is in `pair`.
    pub kube: kube::Config,
    pub pair: Option<Pair>,
    /// How errors name where this came from.
    pub origin: String,
}

pub fn load(sources: &mut Sources, config: &UpstreamConfig, with_credential: bool) -> Result<Access, SetupError> {
    let files = files(&config.source);
    let (origin, (cluster, user)) = if files.is_empty() {
        ("the in-cluster configuration".into(), in_cluster(config)?)
    } else {
        let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let origin = format!("kubeconfig {}", names.join(", "));
        let chosen = choose(read(sources, &files)?, config.context.as_deref());
        (origin.clone(), chosen.map_err(|error| error.within(origin))?)
    };
    let user = if with_credential { user } else { AuthInfo::default() };
    let (kube, pair) = resolve(sources, config, cluster, user).map_err(|error| error.within(&origin))?;
    Ok(Access { kube, pair, origin })
}

/// The kubeconfig files of `source`. None means in-cluster.
pub fn files(source: &KubeSource) -> Vec<PathBuf> {
    match source {
        KubeSource::File(path) => vec![path.clone()],
        KubeSource::InCluster => Vec::new(),
        KubeSource::Default => {
            let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
            let listed: Vec<_> = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
            match listed.iter().filter(|path| path.exists()).cloned().collect::<Vec<_>>() {
                _ if listed.is_empty() => std::env::home_dir()
                    .map(|home| home.join(".kube/config"))
                    .filter(|p| p.exists())
                    .into_iter()
                    .collect(),
                // Like kubectl, pass over missing files, unless that leaves nothing to report an error about.
                existing if existing.is_empty() => listed,
                existing => existing,
            }
        }
    }
}

/// Merges `files` as kubectl does, with the file names in them made independent of the working directory.
pub fn read(sources: &mut Sources, files: &[PathBuf]) -> Result<Kubeconfig, SetupError> {
    files.iter().try_fold(Kubeconfig::default(), |merged, path| {
        let text = sources.read("kubeconfig", path)?;
        let parsed = if path.is_file() { Kubeconfig::read_from(path) } else { Kubeconfig::from_yaml(&text) };
        parsed.and_then(|next| merged.merge(next)).map_err(|error| {
            let problem = match error {
                KubeconfigError::Parse(error) => match error.location() {
                    Some(at) => format!("is not a valid kubeconfig at line {}, column {}", at.line(), at.column()),
                    None => "is not a valid kubeconfig".into(),
                },
                other => other.to_string(),
            };
            let fix = format!("check it with `kubectl --kubeconfig {} config view`", path.display());
            SetupError::new(problem, fix).within(format_args!("kubeconfig {}", path.display()))
        })
    })
}

/// The context that is `wanted`, among a kubeconfig's by their names.
pub fn find_context<'a, C>(
    contexts: &[(&'a str, Option<&'a C>)],
    wanted: Option<&'a str>,
) -> Result<(&'a str, &'a C), SetupError> {
    let fix = match contexts.iter().map(|(name, _)| *name).collect::<Vec<_>>().as_slice() {
        [] => "give a kubeconfig that has a cluster and a context".into(),
        known => format!("set current-context or --context to one of: {}", known.join(", ")),
    };
    let name = wanted.filter(|name| !name.is_empty()).ok_or_else(|| SetupError::new("has no current context", &fix))?;
    let context = contexts.iter().find(|(known, _)| *known == name).and_then(|(_, context)| *context);
    Ok((name, context.ok_or_else(|| SetupError::new(format!("has no context {name:?}"), &fix))?))
}

fn choose(file: Kubeconfig, context: Option<&str>) -> Result<(Cluster, AuthInfo), SetupError> {
    let contexts: Vec<_> = file.contexts.iter().map(|named| (named.name.as_str(), named.context.as_ref())).collect();
    let (name, context) = find_context(&contexts, context.or(file.current_context.as_deref()))?;

    let missing = |kind, entry: &str| {
        SetupError::new(
            format!("context {name:?} names the {kind} {entry:?}, which is not there"),
            format!("add the {kind}"),
        )
    };
    let cluster = file.clusters.into_iter().find(|named| named.name == context.cluster).and_then(|named| named.cluster);
    let cluster = cluster.ok_or_else(|| missing("cluster", &context.cluster))?;
    let Some(user) = context.user.as_ref().filter(|user| !user.is_empty()) else {
        return Ok((cluster, AuthInfo::default()));
    };
    let named = file.auth_infos.into_iter().find(|named| named.name == *user).ok_or_else(|| missing("user", user))?;
    Ok((cluster, named.auth_info.unwrap_or_default()))
}

fn in_cluster(config: &UpstreamConfig) -> Result<(Cluster, AuthInfo), SetupError> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let server = match (variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT")) {
        (Some(host), Some(port)) if host.contains(':') => format!("https://[{host}]:{port}"),
        (Some(host), Some(port)) => format!("https://{host}:{port}"),
        _ if config.source == KubeSource::InCluster => {
            return Err(SetupError::new(
                "--host-in-cluster is set, but this is no pod: KUBERNETES_SERVICE_HOST is not set",
                "use --host-kubeconfig",
            ));
        }
        _ => {
            return Err(SetupError::new(
                "there is no upstream: KUBECONFIG is not set, ~/.kube/config does not exist, and this is no pod",
                "name the cluster's kubeconfig with --kubeconfig",
            ));
        }
    };
    let certificate_authority = Some(format!("{ACCOUNT_DIR}/ca.crt"));
    let user = AuthInfo { token_file: Some(format!("{ACCOUNT_DIR}/token")), ..AuthInfo::default() };
    Ok((Cluster { server: Some(server), certificate_authority, ..Cluster::default() }, user))
}

fn resolve(
    sources: &mut Sources,
    config: &UpstreamConfig,
    cluster: Cluster,
    mut user: AuthInfo,
) -> Result<(kube::Config, Option<Pair>), SetupError> {
    let mut kube = kube::Config::new(match &config.url {
        Some(url) => url.clone(),
        None => url("server", cluster.server.as_deref().unwrap_or_default(), &["https", "http"])?,
    });
    let proxy = cluster.proxy_url.as_deref().filter(|proxy| !proxy.is_empty());
    kube.proxy_url = proxy.map(|proxy| url("proxy-url", proxy, &["http", "socks5"])).transpose()?;
    kube.tls_server_name = config.server_name.clone().or(cluster.tls_server_name.clone());
    kube.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    let (data, file) = (cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    if let Some(authority) = pem(sources, "certificate-authority", data, file)? {
        kube.root_cert = Some(authority.certificates()?.iter().map(|der| der.to_vec()).collect());
    }

    if user.impersonate.as_ref().is_some_and(|name| !name.is_empty()) {
        return Err(SetupError::new(
            "its user impersonates another with `as`",
            "give the proxy a credential of its own",
        ));
    }
    let (data, file) = (user.client_certificate_data.take(), user.client_certificate.take());
    let certificate = pem(sources, "client-certificate", data.as_deref(), file.as_deref())?;
    let (data, file) = (user.client_key_data.take(), user.client_key.take());
    let key = pem(sources, "client-key", data.as_ref().map(ExposeSecret::expose_secret), file.as_deref())?;
    let pair = match (certificate, key) {
        (Some(certificate), Some(key)) => Some(Pair { certificate, key }),
        (None, None) => None,
        _ => {
            return Err(SetupError::new("its user has only one of client-certificate and client-key", "add the other"));
        }
    };
    user.token = match user.token_file.take().filter(|file| !file.is_empty()) {
        Some(file) => Some(read_token(sources, "tokenFile", Path::new(&file))?.into()),
        None => {
            user.token.map(|token| token.expose_secret().trim().to_owned()).filter(|t| !t.is_empty()).map(Into::into)
        }
    };
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = ExecAuthCluster::try_from(&cluster).ok();
    }
    // An interactive plugin writes to our standard error. Unless a person reads that, it is the log, and no place for
    // what a plugin may print.
    if let Some(exec) = user.exec.as_mut().filter(|_| !std::io::stderr().is_terminal()) {
        exec.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    kube.auth_info = user;
    Ok((kube, pair))
}

/// The one line of a token file that is neither blank nor a `#` comment.
pub fn read_token(sources: &mut Sources, what: &str, path: &Path) -> Result<String, SetupError> {
    let text = sources.read(what, path)?;
    let mut lines = text.lines().map(str::trim).filter(|line| !text::is_blank(line));
    match (lines.next(), lines.next()) {
        (Some(token), None) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err(SetupError::new(
            format!("{what} {}: does not hold exactly one token", path.display()),
            "write the bare token, on one line",
        )),
    }
}

fn url(key: &str, text: &str, schemes: &[&str; 2]) -> Result<Uri, SetupError> {
    let text = if text.contains("://") { text.into() } else { format!("{}://{text}", schemes[0]) };
    let url = text.parse::<Uri>().ok().filter(|url| url.scheme_str().is_some_and(|scheme| schemes.contains(&scheme)));
    url.filter(|url| url.host().is_some_and(|host| !host.is_empty())).ok_or_else(|| {
        SetupError::new(
            format!("its {key} is missing or not a usable URL"),
            format!("write {}://HOST:PORT", schemes[0]),
        )
    })
}

fn pem(sources: &mut Sources, key: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Pem>, SetupError> {
    match (data.filter(|data| !data.is_empty()), file.filter(|file| !file.is_empty())) {
        (Some(data), _) => {
            let bytes = STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
            let text = bytes.and_then(|bytes| text::decode(&bytes)).ok_or_else(|| {
                SetupError::new(
                    format!("{key}-data is not PEM text in base64"),
                    "encode the PEM file with `base64 -w0`",
                )
            })?;
            Ok(Some(Pem::new(format!("{key}-data"), &text)))
        }
        (None, Some(file)) => Pem::read(sources, key, Path::new(file)).map(Some),
        (None, None) => Ok(None),
    }
}
