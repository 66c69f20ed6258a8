//! Who may enter which cluster as what.

mod revoke;
#[cfg(target_os = "linux")]
mod revoke_at_gateway;
