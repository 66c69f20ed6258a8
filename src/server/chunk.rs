//! Bytes that are charged until they have been written, since a client that does not read leaves them in a queue.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::limits::{Charge, Holder};

/// Its place in that queue.
const OVERHEAD: usize = 320;

pub struct Chunk {
    bytes: Bytes,
    _charge: Charge,
}

impl Chunk {
    pub fn new(bytes: Bytes, holder: &Arc<Holder>) -> Self {
        Self { _charge: holder.charge(OVERHEAD + bytes.len()), bytes }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
