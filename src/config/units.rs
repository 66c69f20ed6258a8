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
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HELP: &str = "write a duration with units, such as 500ms, 90s or 1m30s";
        // kube takes no text at all for zero, and an empty variable is more likely a mistake.
        let text = Some(text.trim()).filter(|text| text.contains(|c: char| c.is_ascii_digit())).ok_or(HELP)?;
        match text.parse::<kube::core::Duration>() {
            Ok(duration) if duration.is_negative() => Err(HELP),
            Ok(duration) if Duration::from(duration) <= LONGEST => Ok(Self(duration.into())),
            Ok(_) | Err(ParseError::Overflow) => Err("write a duration of at most 100 years"),
            Err(_) => Err(HELP),
        }
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(|GoDuration(duration)| duration)
}

pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or("write a duration above zero, such as 10s")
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
    fn sizes_take_kubernetes_suffixes() {
        for (text, bytes) in [("1", 1), ("64Ki", 65_536), ("1MiB", 1 << 20), ("2M", 2_000_000)] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "0", "Mi", "1.5Mi", "1m", "99999999999999Gi"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
