//! The report as Markdown.

use super::{Comparison, Figure, Report, Target, Unit, median_if_any};
use crate::contender::Kind;

const LEGEND: &str = "A cell is the median, ± half the range of the middle half of the rounds. \
    HAProxy is shown with the upstream protocol that served it better. \
    The ratio is vestibule's median over the better of nginx's and HAProxy's, unless the row names jwt_verify.";

impl Report {
    pub fn markdown(&self) -> String {
        let peers = [
            "Work",
            "vestibule",
            "nginx",
            "HAProxy",
            "HAProxy with jwt_verify",
            "Bare proxy",
            "kubectl proxy",
            "Ratio",
            "Target",
            "Result",
        ];
        let alone = ["vestibule alone", "Measured", "Against", "Ratio", "Target", "Result"];
        let parts = [
            format!("{}\n\n{}\n", self.conditions, LEGEND),
            table(&peers, self.comparisons().map(comparison)),
            table(&alone, self.figures().map(figure).chain(self.comparisons().filter_map(against_baseline))),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if rows.is_empty() { rows } else { format!("| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(header.len())) }
}

fn comparison(row: &Comparison) -> Vec<String> {
    let cell = |kind| cell(row.unit, &row.of(kind));
    let haproxy = match row.haproxy() {
        kind if row.median(kind).is_none() => String::new(),
        Kind::HaproxyH2 => format!("{} (h2)", cell(Kind::HaproxyH2)),
        kind => format!("{} (h1)", cell(kind)),
    };
    let against = if row.is_against_jwt_verify() { ", against jwt_verify" } else { "" };
    let label = format!("{}: {}{against}", row.work, row.measure);
    let mut cells = vec![label, cell(Kind::Vestibule), cell(Kind::Nginx), haproxy];
    cells.extend([Kind::HaproxyJwt, Kind::Bare, Kind::Kubectl].map(cell));
    cells.extend(verdict(row.unit, row.target, row.median(Kind::Vestibule), row.best_peer()));
    cells
}

fn figure(row: &Figure) -> Vec<String> {
    let reference = median_if_any(&row.reference);
    let against = reference.map(|_| format!("{}: {}", row.reference_name, cell(row.unit, &row.reference)));
    let mut cells = vec![row.label.clone(), cell(row.unit, &row.measured), against.unwrap_or_default()];
    let [ratio, bound, result] = verdict(row.unit, row.target, median_if_any(&row.measured), reference);
    cells.extend([ratio, bound, row.failure.as_ref().map_or(result, |why| format!("**failed**: {why}"))]);
    cells
}

fn against_baseline(row: &Comparison) -> Option<Vec<String>> {
    let mut alone = Figure::new(&format!("{}: {}", row.work, row.measure), row.unit, Target::None).against("baseline");
    (alone.measured, alone.reference) = (row.of(Kind::Vestibule), row.of(Kind::Baseline));
    (!alone.reference.is_empty()).then(|| figure(&alone))
}

fn cell(unit: Unit, samples: &[f64]) -> String {
    let Some(median) = median_if_any(samples) else { return String::new() };
    if samples.len() == 1 {
        return unit.write(median);
    }
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let quarter = sorted.len() / 4;
    let (least, most) = (sorted[quarter], sorted[sorted.len() - 1 - quarter]);
    format!("{} ±{:.0}%", unit.write(median), 50.0 * (most - least) / median)
}

/// The ratio, the target, and whether it is met.
fn verdict(unit: Unit, target: Target, ours: Option<f64>, reference: Option<f64>) -> [String; 3] {
    let ratio = ours.zip(reference).map(|(ours, reference)| format!("{:.2}×", ours / reference));
    let sign = if unit.more_is_better() { '≥' } else { '≤' };
    let bound = match target {
        Target::None => String::new(),
        Target::Ratio(bound) => format!("{sign} {bound}×"),
        Target::Value(bound) => format!("{sign} {}", unit.write(bound)),
        Target::Near { share, or_within } => format!("± {}% or {}", share * 100.0, unit.write(or_within)),
    };
    let result = target.is_met(unit, ours, reference).map(|met| if met { "met" } else { "**missed**" });
    [ratio.unwrap_or_default(), bound, result.unwrap_or_default().to_owned()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vestibule_is_held_to_the_best_of_nginx_and_both_haproxies() {
        let mut row = Comparison::new("GET", "CPU", Unit::Seconds, Target::Ratio(1.0));
        let samples = [(Kind::Nginx, 60), (Kind::HaproxyH1, 40), (Kind::HaproxyH2, 25), (Kind::Kubectl, 10)];
        for (kind, micros) in samples.into_iter().chain([27, 30, 33].map(|micros| (Kind::Vestibule, micros))) {
            row.record(kind, f64::from(micros) / 1e6);
        }
        let expected = "GET: CPU|30.0 µs ±10%|60.0 µs|25.0 µs (h2)|||10.0 µs|1.20×|≤ 1×|**missed**";
        assert_eq!(comparison(&row).join("|"), expected);
    }

    #[test]
    fn a_row_against_jwt_verify_ignores_the_faster_peers() {
        let mut row = Comparison::new("GET", "CPU", Unit::Seconds, Target::Ratio(0.6)).against_jwt_verify();
        for (kind, micros) in [(Kind::Vestibule, 30), (Kind::HaproxyH2, 25), (Kind::HaproxyJwt, 60), (Kind::Bare, 20)] {
            row.record(kind, f64::from(micros) / 1e6);
        }
        let expected = "GET: CPU, against jwt_verify|30.0 µs||25.0 µs (h2)|60.0 µs|20.0 µs||0.50×|≤ 0.6×|met";
        assert_eq!(comparison(&row).join("|"), expected);
    }

    #[test]
    fn a_value_is_near_within_the_share_or_the_amount_on_either_side() {
        let near = Target::Near { share: 0.25, or_within: 16.0 };
        for (value, reference, is_met) in [(4, 20, true), (3, 20, false), (125, 100, true), (126, 100, false)] {
            assert_eq!(near.is_met(Unit::Bytes, Some(value.into()), Some(reference.into())), Some(is_met));
        }
    }

    #[test]
    fn a_ratio_without_a_peer_is_neither_met_nor_missed() {
        assert_eq!(verdict(Unit::Seconds, Target::Ratio(1.0), Some(1.0), None), ["", "≤ 1×", ""]);
    }
}
