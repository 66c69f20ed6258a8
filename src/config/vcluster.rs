//! What discovery knows of one vcluster. All of it is a tenant's word, and so data and no more.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use crate::error::SetupError;

pub const PATH_ROOT: &str = "/clusters/";

/// A vcluster's namespace and name on the host, which are those of its Service.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct VclusterId {
    pub namespace: String,
    pub name: String,
}

/// The parts of a vcluster's Service that count.
#[derive(Clone, Debug, PartialEq)]
pub struct VclusterService {
    pub id: VclusterId,
    pub uid: String,
    pub selection: Selection,
    pub address: Result<SocketAddr, Obstacle>,
    /// Only those that are meant for the proxy.
    pub annotations: BTreeMap<String, String>,
}

/// The labels by which a Service was found. A selector has no "or", so each has its own watch, and none is in both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selection {
    App,
    ServiceLabelAlone,
}

#[derive(Debug, PartialEq)]
pub struct Discovered {
    pub id: VclusterId,
    pub uid: String,
    pub obstacle: Option<Obstacle>,
    /// Why some of its annotations have no effect.
    pub ignored: Option<SetupError>,
    /// Whether the gateway may impersonate, should the upstream not take it for a front proxy.
    pub may_impersonate: bool,
}

/// Why a vcluster's objects give no upstream.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The vcluster has not written its Secrets yet.
    Pending(SetupError),
    /// The Service selects no pod.
    Unreachable(SetupError),
    Broken(SetupError),
}

impl VclusterId {
    pub fn kubeconfig_secret(&self) -> String {
        format!("vc-{}", self.name)
    }

    pub fn certificates_secret(&self) -> String {
        format!("{}-certs", self.name)
    }

    /// The vclusters that would own a Secret of this name.
    pub fn owners_of_secret(namespace: &str, secret: &str) -> impl Iterator<Item = Self> {
        let names = [secret.strip_prefix("vc-"), secret.strip_suffix("-certs")];
        names.into_iter().flatten().map(move |name| Self { namespace: namespace.into(), name: name.into() })
    }

    pub fn path_prefix(&self) -> String {
        format!("{PATH_ROOT}{self}")
    }

    pub fn server_name(&self, domain: &str) -> String {
        format!("{}.{}.{domain}", self.name, self.namespace)
    }
}

impl fmt::Display for VclusterId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for VclusterId {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name)) {
            Some((namespace, name)) => Ok(Self { namespace: namespace.into(), name: name.into() }),
            None => Err(SetupError::new(
                format!("{text:?} is not the name of a vcluster"),
                "write NAMESPACE/NAME, as `vestibule clusters` lists it",
            )),
        }
    }
}

impl From<SetupError> for Obstacle {
    fn from(error: SetupError) -> Self {
        Self::Broken(error)
    }
}

impl From<Obstacle> for SetupError {
    fn from(obstacle: Obstacle) -> Self {
        let (Obstacle::Pending(error) | Obstacle::Unreachable(error) | Obstacle::Broken(error)) = obstacle;
        error
    }
}

/// One DNS label, so that no namespace or Service can spell another's server name or path.
pub(super) fn is_name(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
