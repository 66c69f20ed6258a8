//! What is counted, and why more of it is refused.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    /// Bytes, which include those of `Protobuf` and `Caches`.
    Memory,
    /// Bytes of protobuf replies that are held whole.
    Protobuf,
    /// Bytes of a cluster's indexes and caches, which are never evicted for another's sake.
    Caches,
    /// Requests that wait for their reply's headers.
    Requests,
    Streams,
}

/// By [`Resource`].
pub type Amounts = [usize; Resource::ALL.len()];

impl Resource {
    pub const ALL: [Self; 5] = [Self::Memory, Self::Protobuf, Self::Caches, Self::Requests, Self::Streams];

    pub fn label(self) -> &'static str {
        ["memory", "protobuf", "caches", "requests", "streams"][self as usize]
    }

    /// Itself, and memory if it is a part of that.
    pub(super) fn counted_in(self) -> impl Iterator<Item = Self> {
        [self].into_iter().chain(matches!(self, Self::Protobuf | Self::Caches).then_some(Self::Memory))
    }

    fn flag(self) -> &'static str {
        match self {
            Self::Memory | Self::Caches => "--memory-budget",
            Self::Protobuf => "--protobuf-budget",
            Self::Requests => "--max-requests",
            Self::Streams => "--max-streams",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum BudgetError {
    #[error("this caller's share of {} is used up", .0.flag())]
    OverShare(Resource),
    #[error("a reply of {1} bytes would have to be held whole, and is larger than {flag}", flag = .0.flag())]
    TooLarge(Resource, usize),
}
