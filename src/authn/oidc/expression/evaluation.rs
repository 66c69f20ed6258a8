//! The state of one run of one expression, and the limit on its cost.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::{StaticVal, Val};
use regex::Regex;

/// kube-apiserver's number, in similar units: a step costs one, and so does each item and each 32 bytes of its result.
pub const COST_LIMIT: usize = 1_000_000;
pub const BYTES_PER_UNIT: usize = 32;
const LONGEST_STRING: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Evaluation {
    cost: Arc<AtomicUsize>,
    pub patterns: Arc<[Regex]>,
    /// The file's own text gets a mark if it begins with this.
    pub marked: Option<String>,
}

impl Evaluation {
    pub fn new(patterns: Arc<[Regex]>, marked: Option<&str>) -> Self {
        Self { cost: Arc::default(), patterns, marked: marked.map(String::from) }
    }

    pub fn cost(&self) -> usize {
        self.cost.load(Ordering::Relaxed)
    }

    pub fn charge(&self, cost: usize) -> Result<(), String> {
        let total = self.cost().saturating_add(cost);
        self.cost.store(total, Ordering::Relaxed);
        if total > COST_LIMIT { Err(format!("it exceeds the cost limit of {COST_LIMIT}")) } else { Ok(()) }
    }
}

impl StaticVal for Evaluation {}

impl Val for Evaluation {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

/// A longer string ends the evaluation, since splitting it could take a hundred times its size.
pub fn cost_of_string(length: usize) -> usize {
    if length > LONGEST_STRING { COST_LIMIT } else { length / BYTES_PER_UNIT }
}
