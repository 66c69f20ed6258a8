//! JSON, read in one pass and in chunks that may end at any byte.

pub mod scan;
pub mod skip;
