//! The memory and descriptors of the proxy that runs throughout.

use std::cell::RefCell;
use std::time::Duration;

use bench::median;

use crate::tally::Tally;
use crate::world::World;

const MEMORY_GROWTH: f64 = 1.1;
/// The number of open connections varies by a few.
const MORE_DESCRIPTORS: f64 = 5.0;

#[derive(Default)]
pub struct Gauges {
    mebibytes: RefCell<Vec<f64>>,
    descriptors: RefCell<Vec<f64>>,
}

impl Gauges {
    pub async fn follow(&self, world: &World) {
        let process = &world.replicas[0].proxy.process;
        while !world.stopping.get() {
            process.assert_running();
            self.mebibytes.borrow_mut().push(process.rss() as f64 / f64::from(1 << 20));
            self.descriptors.borrow_mut().push(process.open_descriptors() as f64);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Holds the last quarter of the run to the second: in the first, caches and pools fill. Returns a table.
    pub fn verify(&self, tally: &Tally) -> String {
        let (memory, descriptors) = (quarters(&self.mebibytes.borrow()), quarters(&self.descriptors.borrow()));
        if memory[3] > memory[1] * MEMORY_GROWTH {
            tally.fault(format_args!("memory grew from {:.1} to {:.1} MiB", memory[1], memory[3]));
        }
        if descriptors[3] > descriptors[1] + MORE_DESCRIPTORS {
            tally.fault(format_args!("descriptors grew from {:.0} to {:.0}", descriptors[1], descriptors[3]));
        }
        format!(
            "| Median in quarter | 1 | 2 | 3 | 4 |\n|---|---|---|---|---|\n| Resident MiB | {} |\n| Descriptors | {} |\n",
            memory.map(|mebibytes| format!("{mebibytes:.1}")).join(" | "),
            descriptors.map(|count| format!("{count:.0}")).join(" | "),
        )
    }
}

fn quarters(samples: &[f64]) -> [f64; 4] {
    std::array::from_fn(|quarter| median(&samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4]))
}
