//! Charges what a transform has read and not yet written.

use bytes::BytesMut;

use super::budget::Charge;
use crate::codec::{CodecError, Transform};

pub struct Charged {
    transform: Box<dyn Transform>,
    held: usize,
    charge: Charge,
}

impl Charged {
    pub fn new(transform: Box<dyn Transform>, charge: Charge) -> Self {
        Self { transform, held: 0, charge }
    }

    pub fn is_holding(&self) -> bool {
        self.held > 0
    }
}

impl Transform for Charged {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        let before = out.len();
        self.transform.push(chunk, out)?;
        // Output comes in the order of the input, so after any of it only a part of this chunk can be left.
        self.held = match out.len() - before {
            0 => self.held + chunk.len(),
            written => chunk.len().saturating_sub(written),
        };
        // Buffers grow by doubling.
        self.charge.set(2 * self.held);
        Ok(())
    }

    fn finish(&mut self, out: &mut BytesMut) -> Result<(), CodecError> {
        self.transform.finish(out)
    }
}
