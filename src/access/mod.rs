//! Who may enter which cluster as what, and the `audit` log of what they did.
//!
//! With `--host-authorization`, `host` asks the host's RBAC for a person's `role`, and `grants` gives that role inside
//! one vcluster, where a `binding` ties it to a ClusterRole. `list` finds all vclusters in which a person has a role.

pub mod audit;
mod binding;
mod grants;
mod host;
mod list;
mod role;

pub use self::grants::Grants;
pub use self::host::HostAuthorizer;
pub use self::list::GrantFinder;
pub use self::role::Role;
