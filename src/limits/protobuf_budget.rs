//! The memory for protobuf replies that are held whole.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const WAIT: Duration = Duration::from_secs(2);

pub struct ProtobufBudget {
    bytes: usize,
    free_kib: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
pub enum BudgetError {
    #[error("other protobuf lists fill --protobuf-budget")]
    Busy,
    #[error("this protobuf list of {0} bytes is larger than --protobuf-budget")]
    TooSmall(usize),
}

impl ProtobufBudget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, free_kib: Arc::new(Semaphore::new(kib(bytes) as usize)) }
    }

    pub async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, BudgetError> {
        if bytes > self.bytes {
            return Err(BudgetError::TooSmall(bytes));
        }
        let permit = timeout(WAIT, self.free_kib.clone().acquire_many_owned(kib(bytes))).await;
        permit.ok().and_then(Result::ok).ok_or(BudgetError::Busy)
    }
}

fn kib(bytes: usize) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
}
