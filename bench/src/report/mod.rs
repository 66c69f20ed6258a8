//! The samples, and what they say about each target.

mod chart;
mod table;
mod unit;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use bench::median;
use clap::ValueEnum;

pub use self::unit::Unit;
use crate::contender::{self, Kind};
use crate::machine;
use crate::options::Options;

pub struct Report {
    conditions: String,
    /// By the scenario's place in the report.
    rows: BTreeMap<usize, Vec<Row>>,
}

pub enum Row {
    Comparison(Comparison),
    Figure(Figure),
}

/// One measure of all contenders.
pub struct Comparison {
    work: String,
    measure: String,
    unit: Unit,
    target: Target,
    /// The ratio is to the best of these.
    peers: &'static [Kind],
    samples: Vec<(Kind, f64)>,
}

/// One measure of vestibule alone, perhaps beside another to compare it with.
pub struct Figure {
    label: String,
    unit: Unit,
    target: Target,
    reference_name: String,
    /// Why nothing could be measured.
    failure: Option<String>,
    pub measured: Vec<f64>,
    pub reference: Vec<f64>,
}

/// An upper bound, or a lower one where more is better.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    Ratio(f64),
    Value(f64),
    /// On either side of the reference: within a share of it, or within an amount.
    Near {
        share: f64,
        or_within: f64,
    },
}

impl Report {
    /// Also installs the peers, so that no download comes between two measurements.
    pub fn new(options: &Options, binary: &Path, kubernetes: &str) -> io::Result<Self> {
        let version = lab::command(binary).arg("--version").output()?.stdout;
        let build = if options.optimized { ", built with profile-guided optimization" } else { "" };
        let subject = format!("{}{build}", String::from_utf8_lossy(&version).trim());
        let peers = Kind::value_variants().iter().copied().filter(|&kind| options.includes(kind));
        let mut parts: Vec<_> = [machine::describe()].into_iter().chain(peers.filter_map(contender::version)).collect();
        parts.dedup();
        let (rounds, window) = (options.rounds(), options.window());
        let conditions = format!(
            "`bench/run` wrote this for {subject}, in {rounds} rounds of {window:?}.\nIt ran on {}, Kubernetes {kubernetes}.",
            parts.join(", ")
        );
        Ok(Self { conditions, rows: BTreeMap::new() })
    }

    pub fn add(&mut self, place: usize, rows: Vec<Row>) {
        self.rows.insert(place, rows);
    }

    fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.rows.values().flatten().filter_map(|row| if let Row::Comparison(row) = row { Some(row) } else { None })
    }

    fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.rows.values().flatten().filter_map(|row| if let Row::Figure(row) = row { Some(row) } else { None })
    }
}

impl Comparison {
    pub fn new(work: &str, measure: &str, unit: Unit, target: Target) -> Self {
        let peers = &[Kind::Nginx, Kind::HaproxyH1, Kind::HaproxyH2];
        Self { work: work.to_owned(), measure: measure.to_owned(), unit, target, peers, samples: Vec::new() }
    }

    pub fn against_jwt_verify(self) -> Self {
        Self { peers: &[Kind::HaproxyJwt], ..self }
    }

    fn is_against_jwt_verify(&self) -> bool {
        self.peers == [Kind::HaproxyJwt]
    }

    pub fn record(&mut self, kind: Kind, value: f64) {
        self.samples.push((kind, value));
    }

    pub fn median(&self, kind: Kind) -> Option<f64> {
        median_if_any(&self.of(kind))
    }

    fn of(&self, kind: Kind) -> Vec<f64> {
        self.samples.iter().filter(|(of, _)| *of == kind).map(|(_, value)| *value).collect()
    }

    /// HAProxy counts with the upstream protocol that serves it better.
    fn haproxy(&self) -> Kind {
        self.best(&[Kind::HaproxyH1, Kind::HaproxyH2]).map_or(Kind::HaproxyH1, |(kind, _)| kind)
    }

    fn best_peer(&self) -> Option<f64> {
        self.best(self.peers).map(|(_, median)| median)
    }

    fn best(&self, kinds: &[Kind]) -> Option<(Kind, f64)> {
        let medians = kinds.iter().filter_map(|&kind| Some((kind, self.median(kind)?)));
        medians.reduce(|best, next| if self.unit.is_as_good(best.1, next.1) { best } else { next })
    }
}

impl Figure {
    pub fn new(label: &str, unit: Unit, target: Target) -> Self {
        let (label, reference_name) = (label.to_owned(), String::new());
        Self { label, unit, target, reference_name, failure: None, measured: Vec::new(), reference: Vec::new() }
    }

    pub fn against(self, reference: &str) -> Self {
        Self { reference_name: reference.to_owned(), ..self }
    }

    pub fn failed(self, why: &str) -> Self {
        Self { failure: Some(why.to_owned()), ..self }
    }
}

impl Target {
    /// How far a value may be from `reference`, to either side.
    pub fn tolerance(self, reference: f64) -> f64 {
        if let Self::Near { share, or_within } = self { or_within.max(share * reference) } else { 0.0 }
    }

    /// `None` if there is no target, or what it needs was not measured.
    fn is_met(self, unit: Unit, ours: Option<f64>, reference: Option<f64>) -> Option<bool> {
        match self {
            Self::None => None,
            Self::Ratio(bound) => Some(unit.is_as_good(ours? / reference?, bound)),
            Self::Value(bound) => Some(unit.is_as_good(ours?, bound)),
            Self::Near { .. } => Some((ours? - reference?).abs() <= self.tolerance(reference?)),
        }
    }
}

impl From<Comparison> for Row {
    fn from(row: Comparison) -> Self {
        Self::Comparison(row)
    }
}

impl From<Figure> for Row {
    fn from(row: Figure) -> Self {
        Self::Figure(row)
    }
}

fn median_if_any(samples: &[f64]) -> Option<f64> {
    (!samples.is_empty()).then(|| median(samples))
}
