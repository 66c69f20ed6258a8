//! The authentication configuration, checked as kube-apiserver checks it. An error names its path in the file.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::Uri;

use super::mapping::Mapping;
use super::provider::{Endpoint, Provider};
use super::schema::{self, Anonymous, File, JwtAuthenticator};
use crate::config::oidc::{check_template, fill_template};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::tls::pem::Pem;

const FLAG: &str = "--authentication-config";
const MOST_ISSUERS: usize = 64;
const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
const MATCH_ANY: &str = "MatchAny";

pub struct Configuration {
    /// No two readings share it. A verdict counts only in the generation that it was reached in.
    pub generation: u64,
    pub issuers: Vec<Issuer>,
    pub anonymous: Option<Anonymous>,
}

pub struct Issuer {
    pub provider: Arc<Provider>,
    /// Templates, of which a token must name one.
    pub audiences: Vec<String>,
    pub mapping: Mapping,
    /// As the file has it, for clients.
    pub certificate_authority: Option<String>,
}

impl Issuer {
    pub fn audiences_at(&self, cluster: &str) -> Vec<String> {
        self.audiences.iter().filter_map(|template| fill_template(template, cluster)).collect()
    }
}

/// What a client must know of an issuer.
pub struct IssuerSettings {
    pub url: String,
    pub audiences: Vec<String>,
    pub certificate_authority: Option<String>,
}

/// Calls no provider.
pub fn issuers_in(path: &Path) -> Result<Vec<IssuerSettings>, SetupError> {
    let settings = |JwtAuthenticator { issuer, .. }| IssuerSettings {
        url: issuer.url.unwrap_or_default(),
        audiences: issuer.audiences,
        certificate_authority: issuer.certificate_authority,
    };
    Ok(read(&mut Sources::default(), path, File::parse)?.jwt.into_iter().flatten().map(settings).collect())
}

fn read<T>(sources: &mut Sources, path: &Path, parse: fn(&str) -> Result<T, SetupError>) -> Result<T, SetupError> {
    parse(&sources.read(FLAG, path)?).map_err(|error| error.within(format_args!("{FLAG} {}", path.display())))
}

/// Reads one file again and again.
#[derive(Default)]
pub struct Reader {
    in_use: Vec<Arc<Provider>>,
    /// Those of a reading that waits for their keys.
    awaited: Vec<Arc<Provider>>,
}

impl Reader {
    /// A wrong CA or discovery URL for an issuer that works is a bad edit like any other.
    pub fn read(&mut self, sources: &mut Sources, path: &Path) -> Result<Configuration, SetupError> {
        let configuration = read(sources, path, Configuration::parse)?;
        self.awaited = configuration.issuers.iter().map(|issuer| issuer.provider.clone()).collect();
        let has_worked = |url| self.in_use.iter().any(|old| old.issuer() == url && old.has_answered());
        if let Some(index) = self.awaited.iter().position(|new| !new.has_answered() && has_worked(new.issuer())) {
            let place = format!("{FLAG} {}: jwt[{index}].issuer", path.display());
            return Err(invalid(place, "has changed, and gives no keys yet", "wait a moment, or undo the change"));
        }
        self.in_use = std::mem::take(&mut self.awaited);
        Ok(configuration)
    }
}

impl Configuration {
    /// No provider is called unless the whole file is good.
    pub fn parse(text: &str) -> Result<Self, SetupError> {
        static GENERATION: AtomicU64 = AtomicU64::new(0);
        let File { jwt, anonymous, .. } = File::parse(text)?;
        // A file that is cut short as it is written must not turn its issuers' tokens over to the upstream.
        if jwt.is_none() && anonymous.is_none() {
            return Err(SetupError::new("jwt is missing", "list the issuers, or write jwt: [] for none"));
        }
        let jwt = jwt.unwrap_or_default();
        if jwt.len() > MOST_ISSUERS {
            return Err(invalid("jwt", format!("has more than {MOST_ISSUERS} items"), "remove some"));
        }
        if let Some(Anonymous { enabled, conditions: Some(conditions) }) = &anonymous {
            if !enabled && !conditions.is_empty() {
                return Err(invalid("anonymous.conditions", "needs enabled: true", "add that, or drop the conditions"));
            }
            if *enabled && conditions.is_empty() {
                return Err(invalid(
                    "anonymous.conditions",
                    "is blank",
                    "list the paths, or remove the key to allow all",
                ));
            }
        }
        let mut checked = Vec::<(Endpoint, Vec<String>, Option<String>, Mapping)>::new();
        for (index, mut authenticator) in jwt.into_iter().enumerate() {
            let JwtAuthenticator { issuer, .. } = &mut authenticator;
            let path = format!("jwt[{index}].issuer");
            let authority = issuer.certificate_authority.clone();
            let (endpoint, audiences) = (endpoint(&path, issuer)?, audiences(&path, std::mem::take(issuer))?);
            let repeats =
                |earlier: &Endpoint| earlier.issuer == endpoint.issuer || earlier.discovery == endpoint.discovery;
            if checked.iter().any(|(earlier, ..)| repeats(earlier)) {
                return Err(invalid(path, "repeats an earlier url or discoveryURL", "merge the two items"));
            }
            checked.push((endpoint, audiences, authority, Mapping::new(&format!("jwt[{index}]"), authenticator)?));
        }
        let start = |(endpoint, audiences, certificate_authority, mapping)| Issuer {
            provider: Provider::shared(endpoint),
            audiences,
            mapping,
            certificate_authority,
        };
        let issuers = checked.into_iter().map(start).collect();
        Ok(Self { generation: GENERATION.fetch_add(1, Ordering::Relaxed), issuers, anonymous })
    }
}

fn invalid(path: impl std::fmt::Display, problem: impl Into<String>, fix: &str) -> SetupError {
    SetupError::new(problem, fix).within(path)
}

fn endpoint(path: &str, issuer: &schema::Issuer) -> Result<Endpoint, SetupError> {
    let url = issuer.url.as_deref().unwrap_or_default();
    check_url(url).map_err(|error| error.within(format!("{path}.url")))?;
    let discovery = match &issuer.discovery_url {
        Some(same) if same.trim_end_matches('/') == url.trim_end_matches('/') => {
            Err(SetupError::new("is the same as url", format!("drop it, or end it with {DISCOVERY_PATH}")))
        }
        Some(given) => check_url(given),
        None => check_url(&format!("{}{DISCOVERY_PATH}", url.strip_suffix('/').unwrap_or(url))),
    };
    if issuer.egress_selector_type.is_some() {
        let path = format!("{path}.egressSelectorType");
        return Err(invalid(path, "is not supported", "drop it; set HTTPS_PROXY if the provider is behind a proxy"));
    }
    let certificates = |text: &String| Pem::new(format!("{path}.certificateAuthority"), text).certificates();
    let authorities = issuer.certificate_authority.as_ref().map(certificates).transpose()?;
    Ok(Endpoint {
        issuer: url.into(),
        discovery: discovery.map_err(|error| error.within(format!("{path}.discoveryURL")))?,
        authorities: authorities.map(|all| all.iter().map(|certificate| certificate.to_vec()).collect()),
    })
}

fn check_url(text: &str) -> Result<Uri, SetupError> {
    let is_plain = |url: &Uri| {
        let has_bare_host = url.authority().is_some_and(|host| !host.host().is_empty() && !host.as_str().contains('@'));
        url.scheme_str() == Some("https") && has_bare_host && !text.contains(['?', '#'])
    };
    text.parse().ok().filter(is_plain).ok_or_else(|| {
        SetupError::new("is not an https URL without a login, a query or a fragment", "write https://HOST/PATH")
    })
}

fn audiences(path: &str, issuer: schema::Issuer) -> Result<Vec<String>, SetupError> {
    let audiences = issuer.audiences;
    if audiences.is_empty() {
        return Err(invalid(format!("{path}.audiences"), "is empty", "list the client ID that tokens are issued for"));
    }
    for (index, audience) in audiences.iter().enumerate() {
        let path = format!("{path}.audiences[{index}]");
        if audience.is_empty() || audiences.iter().take(index).any(|earlier| earlier == audience) {
            return Err(invalid(path, "is empty or comes twice", "remove it"));
        }
        check_template(audience).map_err(|error| error.within(path))?;
    }
    match issuer.audience_match_policy.as_deref() {
        Some(MATCH_ANY) => Ok(audiences),
        None if audiences.len() == 1 => Ok(audiences),
        _ => Err(invalid(
            format!("{path}.audienceMatchPolicy"),
            format!("must be {MATCH_ANY}, and can be left out only with one audience"),
            "write audienceMatchPolicy: MatchAny",
        )),
    }
}
