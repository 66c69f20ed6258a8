//! Who may enter which cluster as what.

mod audit;
#[cfg(target_os = "linux")]
mod nested;
mod revoke;
#[cfg(target_os = "linux")]
mod revoke_at_gateway;
