//! What a sample counts, and how it is written.

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
    PerSecond,
    BytesPerSecond,
}

impl Unit {
    pub fn more_is_better(self) -> bool {
        matches!(self, Self::PerSecond | Self::BytesPerSecond)
    }

    pub fn is_as_good(self, value: f64, other: f64) -> bool {
        if self.more_is_better() { value >= other } else { value <= other }
    }

    /// Three significant digits, or all before the point.
    pub fn write(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Self::Seconds => &[(1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            Self::Bytes => &[(1024.0, "KiB"), (1024.0 * 1024.0, "MiB")],
            Self::BytesPerSecond => &[(1e6, "MB/s"), (1e9, "GB/s")],
            Self::Count | Self::PerSecond => return format!("{value:.0}"),
        };
        let (scale, name) = scales.iter().rfind(|(scale, _)| value >= *scale).unwrap_or(&scales[0]);
        let value = value / scale;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$} {name}")
    }
}
