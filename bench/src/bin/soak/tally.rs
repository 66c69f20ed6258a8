//! Counts answers, and tells a failure that an outage explains from one that nothing does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::process::ExitCode;

/// The faults that are printed. The rest are only counted.
const SHOWN: usize = 20;

/// Counts the beginnings and ends of one server's outages, so it is odd while the server is away.
#[derive(Default)]
pub struct Outage(Cell<u32>);

impl Outage {
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.update(|edges| edges + 1);
        let result = work.await;
        self.0.update(|edges| edges + 1);
        result
    }
}

pub enum Fault {
    /// No answer, or one that says to try again. Only an outage may cause it.
    Unavailable(String),
    /// Nothing may cause it.
    Wrong(String),
}

#[derive(Default)]
pub struct Tally {
    work: RefCell<BTreeMap<&'static str, Counts>>,
    disturbances: RefCell<BTreeMap<&'static str, usize>>,
    faults: Cell<usize>,
}

#[derive(Default)]
struct Counts {
    right: usize,
    excused: usize,
    wrong: usize,
}

impl Tally {
    /// Runs `attempt`, which needs the servers that `outages` belong to.
    pub async fn count<T>(
        &self,
        work: &'static str,
        outages: &[&Outage],
        attempt: impl Future<Output = Result<T, Fault>>,
    ) -> Option<T> {
        let edges = || outages.iter().map(|outage| outage.0.get()).collect::<Vec<_>>();
        let before = edges();
        let result = attempt.await;
        let was_disturbed = before != edges() || before.iter().any(|edges| edges % 2 == 1);

        let mut all = self.work.borrow_mut();
        let counts = all.entry(work).or_default();
        match &result {
            Ok(_) => counts.right += 1,
            Err(Fault::Unavailable(_)) if was_disturbed => counts.excused += 1,
            Err(Fault::Unavailable(detail) | Fault::Wrong(detail)) => {
                counts.wrong += 1;
                self.fault(format_args!("{work}: {detail}"));
            }
        }
        result.ok()
    }

    pub fn fault(&self, detail: fmt::Arguments) {
        self.faults.update(|faults| faults + 1);
        if self.faults.get() <= SHOWN {
            eprintln!("FAULT {detail}");
        }
    }

    pub fn disturbed(&self, by: &'static str) {
        *self.disturbances.borrow_mut().entry(by).or_default() += 1;
    }

    pub fn verdict(&self) -> ExitCode {
        for (work, _) in self.work.borrow().iter().filter(|(_, counts)| counts.right == 0) {
            self.fault(format_args!("{work}: it never succeeded"));
        }
        if self.faults.get() == 0 {
            println!("passed");
            return ExitCode::SUCCESS;
        }
        println!("failed, with {} faults", self.faults.get());
        ExitCode::FAILURE
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | Right | Unavailable in an outage | Wrong |\n|---|---|---|---|")?;
        for (work, Counts { right, excused, wrong }) in self.work.borrow().iter() {
            writeln!(f, "| {work} | {right} | {excused} | {wrong} |")?;
        }
        writeln!(f, "\n| Disturbance | Times |\n|---|---|")?;
        self.disturbances.borrow().iter().try_for_each(|(name, times)| writeln!(f, "| {name} | {times} |"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_outage_excuses_only_unavailability_of_what_needs_that_server() {
        let (tally, away, present) = (Tally::default(), Outage::default(), Outage::default());
        let faults_after = async |outage: &Outage, fault| {
            away.during(tally.count::<()>("work", &[outage], async { Err(fault) })).await;
            tally.faults.get()
        };
        assert_eq!(faults_after(&away, Fault::Unavailable("503".into())).await, 0);
        assert_eq!(faults_after(&away, Fault::Wrong("401".into())).await, 1);
        assert_eq!(faults_after(&present, Fault::Unavailable("503".into())).await, 2);
    }
}
