//! What the host's RBAC can give a person in a vcluster.

use crate::api::identity::{Identity, ROLE_GROUP_PREFIX};

/// Each includes those before it.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Role {
    /// The person may enter, and the tenant's RBAC decides the rest.
    Access,
    View,
    Edit,
    Admin,
}

impl Role {
    pub const HIGHEST_FIRST: [Self; 4] = [Self::Admin, Self::Edit, Self::View, Self::Access];

    /// The role of a person who has been let in.
    pub fn of(identity: &Identity) -> Self {
        let verb = identity.groups.iter().find_map(|group| group.strip_prefix(ROLE_GROUP_PREFIX));
        Self::HIGHEST_FIRST.into_iter().find(|role| Some(role.verb()) == verb).unwrap_or(Self::Access)
    }

    /// The verb on the host that gives the role.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::View => "view",
            Self::Edit => "edit",
            Self::Admin => "admin",
        }
    }

    /// The group that the role's holders have inside.
    pub fn group(self) -> String {
        format!("{ROLE_GROUP_PREFIX}{}", self.verb())
    }

    /// The ClusterRole that the group is bound to. Without one, the holders get no group.
    pub fn cluster_role(self) -> Option<&'static str> {
        match self {
            Self::Access => None,
            Self::View => Some("view"),
            Self::Edit => Some("edit"),
            Self::Admin => Some("cluster-admin"),
        }
    }
}
