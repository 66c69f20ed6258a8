//! Settings that hold for the whole process, however many clusters it fronts.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ipnet::IpNet;

use super::discovery_options::DiscoveryOptions;
use super::options::defaults;
use super::units::{duration, size, timeout};
use crate::error::SetupError;
use crate::telemetry::log::LogOptions;

pub const DEFAULT_ADMIN_ADDRESS: &str = "127.0.0.1:9090";
const MIB: usize = 1 << 20;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Process")]
pub struct ProcessOptions {
    /// Address of the TLS API port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443", value_parser = address)]
    pub listen: SocketAddr,

    /// Address of the plain HTTP port for /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADMIN_ADDRESS, value_parser = address)]
    pub admin_listen: SocketAddr,

    /// File that lists several clusters, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// File with the values of --oidc-allow-* and --host-allow-*, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub allow_lists_file: Option<PathBuf>,

    /// Where the self-issued CA is kept [default: $XDG_STATE_HOME/vestibule or ~/.local/state/vestibule]
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,

    /// Peers whose X-Forwarded-For or PROXY header names the client, for logs and limits
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    pub trusted_proxies: Vec<IpNet>,

    /// Threads that serve connections [default: one for each CPU, at most 8]
    #[arg(long, value_name = "COUNT")]
    pub workers: Option<NonZeroU16>,

    /// How long to keep serving, unready, after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub shutdown_delay_duration: Duration,

    /// How long requests, logs and tunnels then get to finish
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration)]
    pub shutdown_timeout: Duration,

    #[command(flatten)]
    pub log: LogOptions,

    #[command(flatten)]
    pub limits: Limits,

    #[command(flatten)]
    pub discovery: DiscoveryOptions,
}

impl Default for ProcessOptions {
    fn default() -> Self {
        defaults()
    }
}

impl ProcessOptions {
    pub fn check(&self) -> Result<(), SetupError> {
        let (api, admin) = (self.listen, self.admin_listen);
        let overlap = api.ip() == admin.ip() || api.ip().is_unspecified() || admin.ip().is_unspecified();
        if overlap && api.port() == admin.port() && api.port() != 0 {
            return Err(SetupError::new(
                format!("--listen and --admin-listen both name port {}", api.port()),
                "give each its own port",
            ));
        }
        self.discovery.check()
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Largest request line and headers, together
    #[arg(long, value_name = "SIZE", default_value = "256Ki", value_parser = size)]
    pub max_header_size: usize,

    /// Largest bearer token
    #[arg(long, value_name = "SIZE", default_value = "64Ki", value_parser = size)]
    pub max_token_size: usize,

    /// Time a client gets for its TLS handshake
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = timeout)]
    pub handshake_timeout: Duration,

    /// Time a client gets to send a request's headers
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = timeout)]
    pub header_timeout: Duration,

    /// Time after which a connection with no open request is closed
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = timeout)]
    pub idle_timeout: Duration,

    /// Most client connections
    #[arg(long, value_name = "COUNT", default_value = "30000")]
    pub max_connections: NonZeroU32,

    /// Most requests that wait for their reply, besides watches, logs and tunnels
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    pub max_requests: NonZeroU32,

    /// Most open watches, logs and tunnels
    #[arg(long, value_name = "COUNT", default_value = "100000")]
    pub max_streams: NonZeroU32,

    /// Most concurrent requests on one HTTP/2 connection
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    pub http2_max_streams_per_connection: NonZeroU32,

    /// All that is held for clients and upstreams; set it to 3/4 of the container's limit
    #[arg(long, value_name = "SIZE", default_value = "384Mi", value_parser = memory_budget)]
    pub memory_budget: usize,
}

fn memory_budget(text: &str) -> Result<usize, &'static str> {
    Some(size(text)?).filter(|&bytes| bytes >= 16 * MIB).ok_or("write at least 16Mi, with its unit, such as 384Mi")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    const HELP: &str = "write an address and a port, such as 127.0.0.1:8443, [::]:8443 or :8443";
    match text.strip_prefix(':') {
        Some(port) => port.parse().map(|port| (Ipv4Addr::UNSPECIFIED, port).into()).map_err(|_| HELP),
        None => text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)).ok_or(HELP),
    }
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| "write a CIDR, such as 10.0.0.0/8")
}
