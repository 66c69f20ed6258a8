//! JSON, read in one pass and in chunks that may end at any byte.

pub mod node;
pub mod scan;
pub mod skip;
pub mod split;
pub mod value;
