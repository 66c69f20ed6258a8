//! Durations as Go writes them, and sizes as Kubernetes writes them.

use std::str::FromStr;
use std::time::Duration;

use kube::core::duration::ParseError;
use serde::{Deserialize, Deserializer};

const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A duration such as `90s`, `1m30s` or `1.5h`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GoDuration(pub Duration);

impl FromStr for GoDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HELP: &str = "write a duration with units, such as 500ms, 90s or 1m30s";
        // kube takes no text at all for zero, and an empty variable is more likely a mistake.
        let text = Some(text.trim()).filter(|text| text.contains(|c: char| c.is_ascii_digit())).ok_or(HELP)?;
        match text.parse::<kube::core::Duration>() {
            Ok(duration) if duration.is_negative() => Err(HELP.into()),
            Ok(duration) if Duration::from(duration) <= LONGEST => Ok(Self(duration.into())),
            Ok(_) | Err(ParseError::Overflow) => Err("write a duration of at most 100 years".into()),
            Err(_) => {
                Err(in_hours(text).map_or(HELP.into(), |hours| format!("the largest unit is h, so write {hours}")))
            }
        }
    }
}

/// A duration with days, weeks or years, such as `30d` or `1d12h30m`, as Go would take it.
fn in_hours(text: &str) -> Option<String> {
    let text = text.replace(' ', "").to_lowercase();
    let (mut hours, mut rest) = (0.0, text.as_str());
    while let Some((number, tail)) = rest.find(char::is_alphabetic).map(|end| rest.split_at(end)) {
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let scale = match unit {
            "h" | "hour" | "hours" => 1.0,
            "d" | "day" | "days" => 24.0,
            "w" | "week" | "weeks" => 7.0 * 24.0,
            "y" | "year" | "years" => 365.0 * 24.0,
            _ => break,
        };
        (hours, rest) = (hours + number.parse::<f64>().ok()? * scale, tail);
    }
    let spelled = format!("{}h{rest}", (hours * 1000.0).round() / 1000.0);
    (hours > 0.0 && spelled.parse::<kube::core::Duration>().is_ok()).then_some(spelled)
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    text.parse().map(|GoDuration(duration)| duration)
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "write a duration above zero, such as 10s".into())
}

/// A size above zero such as `65536`, `64Ki` or `256Mi`.
pub fn size(text: &str) -> Result<usize, &'static str> {
    const HELP: &str = "write a size above zero, such as 65536, 64Ki or 256Mi";
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale: usize = match unit.strip_suffix('B').unwrap_or(unit) {
        "" => 1,
        "k" | "K" => 1000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        _ => return Err(HELP),
    };
    number.parse::<usize>().ok().and_then(|n| n.checked_mul(scale)).filter(|&bytes| bytes > 0).ok_or(HELP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_gos_form() {
        for (text, millis) in [("0", 0), ("90s", 90_000), ("1m30s", 90_000), ("1.5h", 5_400_000), ("250ms", 250)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "s", "-1s", "1d", "1m30", "1..2s", "99999999999999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(timeout("0s").is_err());
    }

    #[test]
    fn days_weeks_and_years_are_refused_with_their_hours() {
        for (text, hours) in [
            ("30d", "720h"),
            ("30 Days", "720h"),
            ("2w", "336h"),
            ("1y", "8760h"),
            ("0.1d", "2.4h"),
            ("1d12h30m", "36h30m"),
        ] {
            assert_eq!(duration(text), Err(format!("the largest unit is h, so write {hours}")));
        }
        for text in ["1d2", "-1d", "1x", "1dé"] {
            assert!(duration(text).unwrap_err().contains("such as"), "{text}");
        }
    }

    #[test]
    fn sizes_take_kubernetes_suffixes() {
        for (text, bytes) in [("1", 1), ("64Ki", 65_536), ("1MiB", 1 << 20), ("2M", 2_000_000)] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "0", "Mi", "1.5Mi", "1m", "99999999999999Gi"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
