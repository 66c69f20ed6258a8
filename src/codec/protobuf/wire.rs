//! Reads and edits protobuf's wire format in place. It knows nothing of Kubernetes.

use std::ops::Range;

use bytes::BufMut;

use crate::codec::error::CodecError;

pub const MALFORMED: CodecError = CodecError::Malformed("protobuf");

pub const VARINT: u64 = 0;
pub const FIXED_64: u64 = 1;
pub const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// One field, as positions in the whole body.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub number: u64,
    /// Whether it is a string or a message, which have a length between tag and value.
    pub is_delimited: bool,
    start: usize,
    tag_end: usize,
    value_start: usize,
    end: usize,
}

impl Field {
    /// Reads the tag and length at `start`. The value may reach past the end of `body`.
    #[inline(always)]
    pub fn header_at(body: &[u8], start: usize) -> Result<Field, CodecError> {
        let (tag, tag_end) = varint_at(body, start)?;
        let (len, value_start) = match tag & 7 {
            _ if tag >> 3 == 0 => return Err(MALFORMED),
            VARINT => ((varint_at(body, tag_end)?.1 - tag_end) as u64, tag_end),
            FIXED_64 => (8, tag_end),
            DELIMITED => varint_at(body, tag_end)?,
            FIXED_32 => (4, tag_end),
            _ => return Err(MALFORMED),
        };
        let end = usize::try_from(len).ok().and_then(|len| value_start.checked_add(len)).ok_or(MALFORMED)?;
        Ok(Field { number: tag >> 3, is_delimited: tag & 7 == DELIMITED, start, tag_end, value_start, end })
    }

    pub fn whole(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn length_prefix(&self) -> Range<usize> {
        self.tag_end..self.value_start
    }

    pub fn value(&self) -> Range<usize> {
        self.value_start..self.end
    }
}

/// Takes the first field off `message`, a range of `body`.
#[inline(always)]
pub fn next_field(body: &[u8], message: &mut Range<usize>) -> Result<Option<Field>, CodecError> {
    if message.start >= message.end {
        return Ok(None);
    }
    let field = Field::header_at(&body[..message.end], message.start)?;
    if field.end > message.end {
        return Err(CodecError::Truncated);
    }
    message.start = field.end;
    Ok(Some(field))
}

/// The strings or messages with these numbers. Of several with one number the last counts, as in a decoder.
#[inline]
pub fn find<const N: usize>(
    body: &[u8],
    mut message: Range<usize>,
    numbers: [u64; N],
) -> Result<[Option<Field>; N], CodecError> {
    let mut found = [None; N];
    while let Some(field) = next_field(body, &mut message)? {
        if let Some(index) = numbers.iter().position(|&number| field.is_delimited && field.number == number) {
            found[index] = Some(field);
        }
    }
    Ok(found)
}

/// The value of a string that may be absent.
pub fn text(body: &[u8], field: Option<Field>) -> &[u8] {
    field.map_or(&[], |field| &body[field.value()])
}

/// Where an encoder that writes fields in order would put the field `number`.
pub fn place_for(body: &[u8], mut message: Range<usize>, number: u64) -> Result<Range<usize>, CodecError> {
    while let Some(field) = next_field(body, &mut message)? {
        if field.number > number {
            return Ok(field.start..field.start);
        }
    }
    Ok(message)
}

/// A change to a message that lies within others, each of which states its length.
pub struct Edit<'a> {
    /// The fields around `message`, outermost first.
    pub outer: &'a [Field],
    pub message: Field,
    pub remove: Range<usize>,
    /// The string or message to put in its place.
    pub number: u64,
    pub value: &'a [u8],
}

impl Edit<'_> {
    /// Appends to `out` what replaces the returned range: from the outermost length to the end of the change.
    pub fn write(&self, body: &[u8], out: &mut Vec<u8>) -> Range<usize> {
        let start = self.level(0).tag_end;
        let mut copied = start;
        for level in 0..=self.outer.len() {
            let field = self.level(level);
            out.extend_from_slice(&body[copied..field.tag_end]);
            put_varint(self.new_len(level), out);
            copied = field.value_start;
        }
        out.extend_from_slice(&body[copied..self.remove.start]);
        put_varint(tag(self.number), out);
        put_varint(self.value.len(), out);
        out.extend_from_slice(self.value);
        start..self.remove.end
    }

    /// The length of the field at `level` after the change.
    fn new_len(&self, level: usize) -> usize {
        let delimited = |len: usize| varint_len(len) + len;
        let (old, new) = if level < self.outer.len() {
            let inner = self.level(level + 1);
            (inner.end - inner.tag_end, delimited(self.new_len(level + 1)))
        } else {
            (self.remove.len(), varint_len(tag(self.number)) + delimited(self.value.len()))
        };
        self.level(level).value().len() - old + new
    }

    fn level(&self, level: usize) -> &Field {
        self.outer.get(level).unwrap_or(&self.message)
    }
}

pub fn put_varint(mut value: usize, out: &mut impl BufMut) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

fn varint_len(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// The value, and the position after it.
#[inline(always)]
pub fn varint_at(body: &[u8], start: usize) -> Result<(u64, usize), CodecError> {
    if let Some(&byte @ ..0x80) = body.get(start) {
        return Ok((byte.into(), start + 1));
    }
    let mut value = 0;
    for index in 0..10 {
        let byte = *body.get(start.saturating_add(index)).ok_or(CodecError::Truncated)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, start + index + 1));
        }
    }
    Err(MALFORMED)
}

fn tag(number: u64) -> usize {
    (number << 3 | DELIMITED) as usize
}
