//! Files: read as people save them, read again when they change, and written whole or not at all.

pub mod reload;
pub mod staged;
pub mod text;
