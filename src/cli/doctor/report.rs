//! The findings as text, JSON or manifests, and as an exit code.

use std::io::{self, Write};

use clap::ValueEnum;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use super::finding::{Check, Finding, Findings, Outcome};
use super::summary::{self, Subject};
use crate::api::credentials::{Token, redact};
use crate::cli::{BAD_SETUP, console};
use crate::error::SetupError;
use crate::telemetry::escape;

const BOLD: Style = Style::new().bold();
const FAILED: u8 = 1;
const UNREACHABLE: u8 = 3;
const TOKEN_REFUSED: u8 = 4;
/// A shorter one could be any word of the report.
const SHORTEST_TOKEN: usize = 8;

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Rbac,
    HostRbac,
}

impl Format {
    pub fn is_manifest(self) -> bool {
        matches!(self, Self::Rbac | Self::HostRbac)
    }
}

#[derive(Default)]
pub struct Report {
    /// What concerns the whole process.
    pub shared: Findings,
    pub clusters: Vec<(Subject, Findings)>,
    /// Where vclusters are discovered.
    pub host: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    /// None for what all clusters share.
    cluster: Option<&'a str>,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl Report {
    pub fn hide(&mut self, token: &Token) {
        let token = token.expose();
        for finding in self.findings_mut().filter(|_| token.len() >= SHORTEST_TOKEN) {
            for text in finding.fix.iter_mut().chain([&mut finding.message]) {
                *text = redact(text, token);
            }
        }
    }

    pub fn ignore(&mut self, checks: &[Check]) {
        for finding in self.findings_mut() {
            if checks.contains(&finding.check) && finding.outcome != Outcome::Ok {
                *finding = finding.check.skipped(format!("ignored: {}", finding.message));
            }
        }
    }

    /// The code of the failure that has to be cured first.
    pub fn exit_code(&self) -> u8 {
        let code = |finding: &Finding| match finding.check {
            Check::Settings => BAD_SETUP,
            Check::Upstream | Check::Host => UNREACHABLE,
            Check::Token => TOKEN_REFUSED,
            _ => FAILED,
        };
        let codes: Vec<_> = self.with(Outcome::Failure).map(code).collect();
        [BAD_SETUP, UNREACHABLE, FAILED, TOKEN_REFUSED].into_iter().find(|code| codes.contains(code)).unwrap_or(0)
    }

    pub fn print(&self, format: Format) -> Result<(), SetupError> {
        let check = match format {
            Format::Text if self.clusters.len() > 1 => {
                return console::printed(self.write_problems(&mut anstream::stdout().lock()));
            }
            Format::Text => return console::printed(self.write_text(&mut anstream::stdout().lock(), false)),
            Format::Json => {
                let report = json!({"exitCode": self.exit_code(), "findings": Vec::from_iter(self.lines())});
                return console::print(&format!("{report:#}\n"));
            }
            Format::Rbac => Check::Rbac,
            Format::HostRbac => Check::HostRbac,
        };
        // Whoever pipes the manifests on must still see why there may be none.
        console::printed(self.write_text(&mut anstream::stderr().lock(), true))?;
        let wanted = self.lines().filter(|line| line.finding.check == check);
        console::print_documents(&wanted.filter_map(|line| line.finding.manifest.as_deref()).collect::<String>())
    }

    /// The stream drops the colours unless it is a terminal that wants them.
    fn write_text(&self, out: &mut impl Write, without_manifests: bool) -> io::Result<()> {
        for finding in &self.shared.0 {
            write_finding(out, finding, None, without_manifests)?;
        }
        for (Subject { name, .. }, Findings(findings)) in &self.clusters {
            writeln!(out, "\n{BOLD}cluster {name}{BOLD:#}")?;
            for finding in findings {
                write_finding(out, finding, None, without_manifests)?;
            }
        }
        writeln!(out, "\n{BOLD}{}{BOLD:#}", self.counts())?;
        out.flush()
    }

    /// For several clusters, whose passed checks would bury the problems.
    fn write_problems(&self, out: &mut impl Write) -> io::Result<()> {
        for finding in self.shared.0.iter().filter(|finding| finding.is_problem()) {
            write_finding(out, finding, None, false)?;
        }
        for problem in summary::problems(self.clusters.iter().map(|(cluster, findings)| (cluster, &findings.0[..]))) {
            write_finding(out, problem.finding, Some(&problem.clusters()), false)?;
        }
        let troubled = self.clusters.iter().filter(|(_, findings)| findings.0.iter().any(Finding::is_problem)).count();
        let host = self.host.as_ref().map(|host| format!(" on {}", escape::line(host))).unwrap_or_default();
        let (all, counts) = (self.clusters.len(), self.counts());
        writeln!(
            out,
            "{BOLD}{all} clusters{host}, {troubled} with problems: {counts}.{BOLD:#} --cluster NAME shows each check"
        )?;
        out.flush()
    }

    fn counts(&self) -> String {
        let [passed, skipped, warnings, failed] =
            [Outcome::Ok, Outcome::Skipped, Outcome::Warning, Outcome::Failure].map(|kind| self.with(kind).count());
        format!("{failed} failed, {warnings} warned, {skipped} skipped, {passed} passed")
    }

    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let shared = self.shared.0.iter().map(|finding| Line { cluster: None, finding });
        shared.chain(self.clusters.iter().flat_map(|(cluster, Findings(findings))| {
            findings.iter().map(|finding| Line { cluster: Some(&cluster.name), finding })
        }))
    }

    fn findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.shared.0.iter_mut().chain(self.clusters.iter_mut().flat_map(|(_, findings)| &mut findings.0))
    }

    fn with(&self, outcome: Outcome) -> impl Iterator<Item = &Finding> {
        self.lines().map(|line| line.finding).filter(move |finding| finding.outcome == outcome)
    }
}

fn write_finding(
    out: &mut impl Write,
    finding: &Finding,
    clusters: Option<&str>,
    without_manifest: bool,
) -> io::Result<()> {
    let (word, style) = match finding.outcome {
        Outcome::Ok => ("ok", AnsiColor::Green.on_default()),
        Outcome::Skipped => ("skip", Style::new().dimmed()),
        Outcome::Warning => ("warn", AnsiColor::Yellow.on_default().bold()),
        Outcome::Failure => ("FAIL", AnsiColor::Red.on_default().bold()),
    };
    let name = finding.step.map_or_else(|| finding.check.to_string(), |step| format!("token {step:?}").to_lowercase());
    writeln!(out, "{style}{word:<4}{style:#}  {name:<19}  {}", escape::line(&finding.message))?;
    if let Some(clusters) = clusters {
        writeln!(out, "{:27}{BOLD}in:{BOLD:#}  {}", "", escape::line(clusters))?;
    }
    if let Some(fix) = &finding.fix {
        writeln!(out, "{:27}{BOLD}fix:{BOLD:#} {}", "", escape::line(fix))?;
    }
    if let Some(manifest) = finding.manifest.as_ref().filter(|_| !without_manifest) {
        writeln!(out, "\n{}", escape::lines(manifest))?;
    }
    Ok(())
}
