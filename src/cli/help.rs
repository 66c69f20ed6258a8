//! What each command's help shows: `-h` has the usual flags, and `--help` has all that matter to it.

use std::env;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command};

struct Page {
    command: &'static str,
    /// The flags of `-h`, in its order. If there are none, the command's whole help is short enough.
    usual: &'static [&'static str],
    /// What each does, and its command line.
    examples: &'static [(&'static str, &'static str)],
}

const PAGES: [Page; 7] = [
    Page {
        command: "run",
        usual: &["kubeconfig", "context", "emulated-version", "discard-pod-security-policies"],
        examples: &[
            ("Upgrade a chart that uses removed API versions", "run -- helm upgrade shop ./chart"),
            ("Serve a program as Kubernetes 1.21 did", "run --emulated-version=1.21 -- terraform apply"),
        ],
    },
    Page {
        command: "serve",
        usual: &[
            "kubeconfig",
            "listen",
            "tls-cert-file",
            "tls-private-key-file",
            "client-ca-file",
            "cluster-domain",
            "authentication-config",
            "removed-apis",
            "emulated-version",
            "config",
            "discover-vclusters",
            "discovery-domain",
        ],
        examples: &[
            ("Serve the cluster of your kubeconfig, with removed API versions", "serve --removed-apis=always"),
            ("Serve other machines", "serve --listen=:8443 --tls-cert-file=tls.crt --tls-private-key-file=tls.key"),
            ("Be the gateway of a host's vclusters", "serve --discover-vclusters --discovery-domain=k8s.example.com"),
        ],
    },
    Page {
        command: "doctor",
        usual: &[
            "kubeconfig",
            "config",
            "discover-vclusters",
            "cluster",
            "token-file",
            "authentication-config",
            "no-cluster",
            "ignore",
            "output",
        ],
        examples: &[
            ("Check what `vestibule serve` would do with the same flags", "doctor --cluster-domain=k8s.example"),
            ("List the problems of a host's vclusters", "doctor --discover-vclusters"),
            (
                "Check an authentication file alone, with no network",
                "doctor --no-cluster --authentication-config=authn.yaml --ignore=provider",
            ),
        ],
    },
    Page {
        command: "clusters",
        usual: &[],
        examples: &[
            ("Ask the proxy that runs in this pod or on this machine", "clusters"),
            ("Look for vclusters on the host of your kubeconfig", "clusters --discover-vclusters"),
        ],
    },
    Page {
        command: "kubeconfig",
        usual: &[
            "server",
            "certificate-authority",
            "from",
            "service-account",
            "oidc",
            "authentication-config",
            "cluster",
            "discovery-domain",
            "output",
        ],
        examples: &[
            (
                "Point a kubeconfig at the proxy",
                "kubeconfig --server=https://team-a.example.com --from=team-a.yaml -o proxied.yaml",
            ),
            (
                "Reach a vcluster through a gateway",
                "kubeconfig --cluster=team-a/blue --discovery-domain=k8s.example.com -o blue.yaml",
            ),
        ],
    },
    Page {
        command: "certs",
        usual: &[],
        examples: &[("Issue a CA and a pair for one name", "certs --out-dir=pki --san=team-a.example.com")],
    },
    Page {
        command: "inject",
        usual: &[],
        examples: &[(
            "Give a workload the removed API versions",
            "inject -f app.yaml --image=registry.example.com/vestibule:TAG -- --removed-apis=always",
        )],
    },
];

/// `clusters` takes every flag of `serve`, so that it runs with a proxy's own settings. These say what it lists.
const FLAGS_OF_CLUSTERS: [&str; 10] = [
    "output",
    "admin-listen",
    "kubeconfig",
    "context",
    "config",
    "discover-vclusters",
    "discovery-kubeconfig",
    "discovery-domain",
    "discovery-namespaces",
    "discovery-selector",
];

/// Parses the process's arguments. As always in clap, a request for help is an error that holds the text.
///
/// clap's own way to shorten `-h` would spread each flag of `--help` over five lines.
pub fn parse(program: Command) -> Result<ArgMatches, clap::Error> {
    let program = with_pages(program, Page::whole);
    match program.clone().try_get_matches() {
        Err(error) if error.kind() == ErrorKind::DisplayHelp && asks_for_summary() => {
            with_pages(program, Page::summary).try_get_matches()
        }
        parsed => parsed,
    }
}

fn asks_for_summary() -> bool {
    env::args_os().find(|word| word == "-h" || word == "--help").is_some_and(|word| word == "-h")
}

fn with_pages(program: Command, apply: fn(&Page, Command) -> Command) -> Command {
    program.mut_subcommands(|command| match PAGES.iter().find(|page| page.command == command.get_name()) {
        Some(page) => apply(page, command),
        None => command,
    })
}

impl Page {
    fn whole(&self, command: Command) -> Command {
        let command = command.after_help(self.examples());
        match self.command {
            "clusters" => command.mut_args(|flag| show_if_among(&FLAGS_OF_CLUSTERS, flag)),
            _ => command,
        }
    }

    fn summary(&self, command: Command) -> Command {
        if self.usual.is_empty() {
            return command;
        }
        let rest = format!("These are the usual flags. `vestibule {} --help` has the rest.", self.command);
        let command = command.mut_args(|flag| show_if_among(self.usual, flag).hide_env(true));
        command.after_help(format!("{}\n{rest}", self.examples()))
    }

    fn examples(&self) -> String {
        let example = |(purpose, line): &(&str, &str)| format!("  # {purpose}\n  vestibule {line}\n");
        format!("Examples:\n{}", self.examples.iter().map(example).collect::<String>())
    }
}

/// The flags that stay form one group, in the order of `shown`.
fn show_if_among(shown: &[&str], flag: Arg) -> Arg {
    let Some(name) = flag.get_long() else { return flag };
    match shown.iter().position(|shown| *shown == name) {
        Some(place) => flag.help_heading(None).display_order(place),
        None => flag.hide(true),
    }
}
