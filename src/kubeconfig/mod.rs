//! Finds an apiserver, and the proxy's credential for it, in a kubeconfig or in the pod.
//!
//! Unlike kube's loader, this takes what kubectl takes, notes every file for reloading, and quotes none in an error.

mod context;
pub mod inline;
mod merge;
mod plugin;
pub mod proxy_url;
mod schema;
pub mod write;

use std::path::Path;
use std::sync::Arc;

use http::Uri;
use kube::config::{AuthInfo, AuthProviderConfig};
use rustls::pki_types::pem::SectionKind;

pub use self::context::ChosenContext;
pub use self::merge::{files, find_context, invalid_yaml, yaml_options};
pub use self::plugin::{ExecCredential, Plugin};
use self::schema::{AuthProvider, Cluster, Text, User, decode};
use crate::api::credentials::Token;
use crate::config::{ACCOUNT_DIR, InlineAccess, KubeSource, UpstreamConfig};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text;
use crate::tls::pem::{Pair, Pem};

pub struct Access {
    /// The server, and the way to it.
    pub kube: kube::Config,
    pub pair: Option<Pair>,
    pub authorization: Authorization,
    /// How errors name where this came from.
    pub origin: String,
    pub context: ChosenContext,
}

/// Where the proxy's own `Authorization` header comes from.
pub enum Authorization {
    None,
    Token(Token),
    /// A plugin may give a certificate too, or instead.
    Plugin(Arc<Plugin>),
    /// An `auth-provider` or a password, which kube takes from its own settings.
    Provider,
}

/// Whose the kubeconfig's credential is.
#[derive(Clone, Copy, PartialEq)]
enum Credential {
    Unused,
    Proxy,
    Owner,
}

pub fn load(sources: &mut Sources, config: &UpstreamConfig, with_credential: bool) -> Result<Access, SetupError> {
    load_with(sources, config, if with_credential { Credential::Proxy } else { Credential::Unused })
}

/// For the person whose kubeconfig it is, who may impersonate with `as`, and attends to a plugin as in kubectl.
pub fn load_for_owner(sources: &mut Sources, config: &UpstreamConfig) -> Result<Access, SetupError> {
    load_with(sources, config, Credential::Owner)
}

fn load_with(sources: &mut Sources, config: &UpstreamConfig, credential: Credential) -> Result<Access, SetupError> {
    let with_credential = credential != Credential::Unused;
    if let KubeSource::Inline(inline) = &config.source {
        return from_inline(inline, config);
    }
    let files = files(&config.source);
    let (origin, (cluster, user, context)) = if files.is_empty() {
        let (cluster, user) = in_cluster(config)?;
        ("the in-cluster configuration".into(), (cluster, user, ChosenContext::in_cluster()))
    } else {
        let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let origin = format!("kubeconfig {}", names.join(", "));
        let chosen = merge::choose(merge::read(sources, &files)?, config.context.as_deref(), with_credential);
        (origin.clone(), chosen.map_err(|error| error.within(origin))?)
    };
    let user = if with_credential { user } else { User::default() };
    let mut access = resolve(sources, config, &cluster, user, context, credential, &origin)
        .map_err(|error| error.within(&origin))?;
    // A pod's variables are meant for the internet, and seldom list the cluster's own Services as exceptions.
    if access.kube.proxy_url.is_none() && !files.is_empty() && config.url.is_none() {
        access.kube.proxy_url = proxy_url::from_environment(&access.kube.cluster_url).and_then(|(_, url)| url.ok());
    }
    Ok(access)
}

fn from_inline(inline: &InlineAccess, config: &UpstreamConfig) -> Result<Access, SetupError> {
    let Some((url, authority)) = config.url.clone().zip(inline.authority.as_ref()) else {
        return Err(SetupError::new("the vcluster has no address or no CA", "see why with `vestibule clusters`"));
    };
    let mut kube = kube::Config::new(url);
    (kube.tls_server_name, kube.root_cert) = (config.server_name.clone(), Some(trusted(&authority.into())?));
    let token = inline.token.as_ref().map(|token| parse_token(&token.text)).transpose()?;
    Ok(Access {
        kube,
        pair: inline.pair.as_ref().map(|(certificate, key)| Pair { certificate: certificate.into(), key: key.into() }),
        authorization: token.map_or(Authorization::None, Authorization::Token),
        origin: "the vcluster's kubeconfig".into(),
        context: ChosenContext::default(),
    })
}

fn in_cluster(config: &UpstreamConfig) -> Result<(Cluster, User), SetupError> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let server = match (variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT")) {
        (Some(host), Some(port)) if host.contains(':') => format!("https://[{host}]:{port}"),
        (Some(host), Some(port)) => format!("https://{host}:{port}"),
        _ if config.source == KubeSource::InCluster => {
            return Err(SetupError::new(
                "the host is to be reached in-cluster, but this is no pod: KUBERNETES_SERVICE_HOST is not set",
                "use --host-kubeconfig in place of --host-in-cluster",
            ));
        }
        _ => {
            return Err(SetupError::new(
                "there is no upstream: KUBECONFIG is not set, ~/.kube/config does not exist, and this is no pod",
                "name the cluster's kubeconfig with --kubeconfig",
            ));
        }
    };
    let certificate_authority = Text(format!("{ACCOUNT_DIR}/ca.crt"));
    let user = User { token_file: Text(format!("{ACCOUNT_DIR}/token")), ..User::default() };
    Ok((Cluster { server: Text(server), certificate_authority, ..Cluster::default() }, user))
}

fn resolve(
    sources: &mut Sources,
    config: &UpstreamConfig,
    cluster: &Cluster,
    user: User,
    context: ChosenContext,
    credential: Credential,
    origin: &str,
) -> Result<Access, SetupError> {
    let mut kube = kube::Config::new(config.url.clone().map_or_else(|| server_url(&cluster.server.0), Ok)?);
    kube.proxy_url = cluster.proxy_url.get().map(proxy_url::parse).transpose().map_err(|error| {
        SetupError::new(format!("its proxy-url {error}"), "write http://HOST:PORT or socks5://HOST:PORT")
    })?;
    kube.tls_server_name = config.server_name.as_deref().or(cluster.tls_server_name.get()).map(String::from);
    kube.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    let authority =
        pem(sources, "certificate-authority", &cluster.certificate_authority_data, &cluster.certificate_authority)?;
    kube.root_cert = authority.as_ref().map(|authority| trusted(&authority.parsed())).transpose()?;

    if user.impersonate.get().is_some() && credential != Credential::Owner {
        return Err(SetupError::new(
            "its user impersonates another with `as`",
            "give the proxy a credential of its own",
        ));
    }
    let pair = pair(sources, &user)?;
    let authorization = if let Some(token) = token(sources, &user)? {
        Authorization::Token(token)
    } else if user.auth_provider.is_some() || user.username.get().is_some() {
        kube.auth_info = AuthInfo {
            auth_provider: user.auth_provider.map(provider_config),
            username: Some(user.username.0),
            password: Some(user.password.0.into()),
            ..AuthInfo::default()
        };
        Authorization::Provider
    } else if let Some(exec) = user.exec.filter(|_| pair.is_none()) {
        // kubectl, too, runs a plugin only for a user who has nothing else.
        let authority = authority.as_ref().map(|authority| authority.text.as_str());
        Authorization::Plugin(Plugin::new(exec, cluster, authority, credential == Credential::Owner).into())
    } else {
        Authorization::None
    };
    Ok(Access { kube, pair, authorization, origin: origin.into(), context })
}

/// Like kubectl, passes over the certificates of a bundle that don't parse, as long as one does.
fn trusted(bundle: &Pem) -> Result<Vec<Vec<u8>>, SetupError> {
    let certificates = bundle.sections()?.into_iter().filter(|(kind, _)| *kind == SectionKind::Certificate);
    let usable: Vec<_> =
        certificates.map(|(_, der)| der).filter(|der| x509_parser::parse_x509_certificate(der).is_ok()).collect();
    if usable.is_empty() {
        // The error says whether there are none, or only damaged ones.
        bundle.certificates()?;
    }
    Ok(usable)
}

/// Like kubectl, ignores a key that has no certificate.
fn pair(sources: &mut Sources, user: &User) -> Result<Option<Pair>, SetupError> {
    let certificate = pem(sources, "client-certificate", &user.client_certificate_data, &user.client_certificate)?;
    let Some(certificate) = certificate else { return Ok(None) };
    let key = pem(sources, "client-key", &user.client_key_data, &user.client_key)?
        .ok_or_else(|| SetupError::new("its user has a client-certificate but no client-key", "add the key"))?;
    Ok(Some(Pair { certificate: certificate.parsed(), key: key.parsed() }))
}

/// As in kubectl, `tokenFile` wins, and `token` stands in while that file is unusable.
fn token(sources: &mut Sources, user: &User) -> Result<Option<Token>, SetupError> {
    let inline = Some(user.token.0.trim()).filter(|token| !token.is_empty());
    let text = match (user.token_file.get().map(|file| read_token(sources, "tokenFile", Path::new(file))), inline) {
        (Some(Err(_)) | None, Some(token)) => token.into(),
        (Some(read), _) => read?,
        (None, None) => return Ok(None),
    };
    parse_token(&text).map(Some)
}

fn parse_token(text: &str) -> Result<Token, SetupError> {
    Token::new(text.as_bytes()).map_err(|error| SetupError::new(error.to_string(), "write the bare token, on one line"))
}

fn provider_config(AuthProvider { name, config }: AuthProvider) -> AuthProviderConfig {
    let config = config.into_iter().flatten().filter(|(_, value)| value.get().is_some());
    let config = config.map(|(key, value)| (key, value.0)).collect();
    AuthProviderConfig { name: name.0, config, ..AuthProviderConfig::default() }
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

fn server_url(text: &str) -> Result<Uri, SetupError> {
    let text = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
    url.filter(|url| url.host().is_some_and(|host| !host.is_empty()))
        .ok_or_else(|| SetupError::new("its server is missing or not a usable URL", "write https://HOST:PORT"))
}

/// What a key or its `-data` twin holds. A plugin gets the CA as it was written.
struct PemText {
    origin: String,
    text: String,
}

impl PemText {
    fn parsed(&self) -> Pem {
        Pem::new(self.origin.clone(), &self.text)
    }
}

fn pem(sources: &mut Sources, key: &str, data: &Text, file: &Text) -> Result<Option<PemText>, SetupError> {
    match (data.get(), file.get()) {
        (Some(data), _) => {
            Ok(Some(PemText { origin: format!("{key}-data"), text: decode(&format!("{key}-data"), data)? }))
        }
        (None, Some(file)) => {
            Ok(Some(PemText { origin: format!("{key} {file}"), text: sources.read(key, Path::new(file))? }))
        }
        (None, None) => Ok(None),
    }
}
