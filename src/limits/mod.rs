//! Bounds on what peers can make the proxy hold.

mod protobuf_budget;

pub use self::protobuf_budget::{BudgetError, ProtobufBudget};
