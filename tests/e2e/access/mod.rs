//! Who may enter which cluster as what.

mod audit;
#[cfg(target_os = "linux")]
mod authenticators;
#[cfg(target_os = "linux")]
mod bindings;
#[cfg(target_os = "linux")]
mod fleet;
#[cfg(target_os = "linux")]
mod grant;
#[cfg(target_os = "linux")]
mod list;
#[cfg(target_os = "linux")]
mod nested;
mod revoke;
#[cfg(target_os = "linux")]
mod revoke_at_gateway;
#[cfg(target_os = "linux")]
mod webhook;
