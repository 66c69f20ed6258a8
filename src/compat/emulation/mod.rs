//! Repairs for a client whose release is known, which is served as that release served it.

pub mod export;
pub mod hide;
pub mod priority_class;
pub mod token_secret;
