//! Charges what a transform has read and not yet written.

use bytes::BytesMut;

use super::budget::Charge;
use super::resource::Resource;
use crate::codec::{CodecError, Transform};

/// Up to this much is held whatever the caller's share, since most events are cut somewhere by a chunk.
const ORDINARY: usize = 64 * 1024;

pub struct ChargedTransform {
    transform: Box<dyn Transform>,
    held: usize,
    charge: Charge,
}

impl ChargedTransform {
    pub fn new(transform: Box<dyn Transform>, charge: Charge) -> Self {
        Self { transform, held: 0, charge }
    }

    pub fn is_holding(&self) -> bool {
        self.held > 0
    }
}

impl Transform for ChargedTransform {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        let before = out.len();
        self.transform.push(chunk, out)?;
        // Output comes in the order of the input, so after any of it only a part of this chunk can be left.
        self.held = match out.len() - before {
            0 => self.held + chunk.len(),
            written => chunk.len().saturating_sub(written),
        };
        // A buffer grows by doubling, and the smaller ones that it has left stay resident for a moment.
        let needed = 4 * self.held;
        if self.held <= ORDINARY {
            self.charge.set(needed);
        } else if self.charge.try_set(needed).is_err() {
            // Many that grow together would overdraw the budget before any eviction had taken effect.
            let holder = self.charge.holder();
            holder.account().note_throttled(Resource::Memory.label(), "evicted");
            holder.evict();
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut BytesMut) -> Result<(), CodecError> {
        self.transform.finish(out)
    }
}
