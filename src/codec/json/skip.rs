//! Finds the end of an object or array without parsing it, 64 bytes at a time. Most of a reply passes through here.
//!
//! Each block becomes bit masks, one bit a byte, as in simdjson (Langdale and Lemire, 2019). Only strings and the
//! balance of brackets are followed; checking the rest is left to the client.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::codec::error::{CodecError, MAX_NESTING};

const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skipper {
    depth: u32,
    in_string: bool,
    /// The last byte was a backslash that was not itself escaped.
    is_escaped: bool,
}

impl Skipper {
    /// The state just after the opening bracket.
    pub const OPENED: Skipper = Skipper { depth: 1, in_string: false, is_escaped: false };

    /// The length of `input` up to and including the closing bracket, or `None` if that is still to come.
    pub fn skip(&mut self, input: &[u8]) -> Result<Option<usize>, CodecError> {
        dispatch!(Level::new(), simd => self.skip_blocks(simd, input))
    }

    /// The same a byte at a time: for the tail of a chunk, and as the definition that the tests hold the masks to.
    pub fn skip_bytes(&mut self, input: &[u8]) -> Result<Option<usize>, CodecError> {
        for (index, &byte) in input.iter().enumerate() {
            let is_escaped = std::mem::take(&mut self.is_escaped);
            match byte {
                b'\\' => self.is_escaped = !is_escaped,
                b'"' if !is_escaped => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' if self.depth == MAX_NESTING => return Err(CodecError::TooDeep),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Ok(Some(index + 1)),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        Ok(None)
    }

    // Inlining is what compiles this, and all that it calls, for the instruction set that `dispatch!` chose.
    #[inline(always)]
    fn skip_blocks<S: Simd>(&mut self, simd: S, input: &[u8]) -> Result<Option<usize>, CodecError> {
        let mut state = *self;
        let mut done = 0;
        for block in input.as_chunks::<BLOCK>().0 {
            if state.depth > MAX_NESTING - BLOCK as u32 {
                break;
            }
            if let Some(len) = state.skip_block(u8x64::from_slice(simd, block)) {
                return Ok(Some(done + len));
            }
            done += BLOCK;
        }
        *self = state;
        Ok(self.skip_bytes(&input[done..])?.map(|len| done + len))
    }

    #[inline(always)]
    fn skip_block<S: Simd>(&mut self, block: u8x64<S>) -> Option<usize> {
        let quotes = block.simd_eq(b'"').to_bitmask() & !self.escaped(block.simd_eq(b'\\').to_bitmask());
        let strings = prefix_xor(quotes) ^ if self.in_string { u64::MAX } else { 0 };
        self.in_string = strings >> 63 == 1;

        // Square and curly brackets differ in one bit.
        let folded = block | 0x20;
        let opening = folded.simd_eq(b'{').to_bitmask() & !strings;
        let closing = folded.simd_eq(b'}').to_bitmask() & !strings;
        // `managedFields` is full of `{}`. Without those, few blocks close enough brackets to need the search below.
        let empty = opening & (closing >> 1);
        let (opening, closing) = (opening ^ empty, closing ^ (empty << 1));

        if closing.count_ones() >= self.depth {
            let (mut remaining, mut closed) = (closing, 0);
            while remaining != 0 {
                let index = remaining.trailing_zeros();
                closed += 1;
                if closed == self.depth + (opening & ((1 << index) - 1)).count_ones() {
                    return Some(index as usize + 1);
                }
                remaining &= remaining - 1;
            }
        }
        self.depth = self.depth + opening.count_ones() - closing.count_ones();
        None
    }

    /// The bytes, other than backslashes, that follow an odd number of backslashes.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let carried = u64::from(self.is_escaped);
        if backslashes | carried == 0 {
            return 0;
        }
        // The subtraction borrows through each run. That marks the run's first, third, … backslash, and the byte
        // after the run if its length is odd.
        let candidates = backslashes & !carried;
        let marks = ((candidates << 1) | ODD).wrapping_sub(candidates) ^ ODD;
        self.is_escaped = (marks & backslashes) >> 63 == 1;
        marks ^ (backslashes | carried)
    }
}

/// Sets each bit that has an odd number of set bits at or below it: from an opening quote up to the closing one.
#[inline(always)]
fn prefix_xor(mut bits: u64) -> u64 {
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    bits ^ (bits << 32)
}
