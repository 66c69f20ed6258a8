//! An event's ID and times, made without a system call or a formatter.

use std::cell::RefCell;
use std::time::SystemTime;

use http::HeaderValue;
use time::OffsetDateTime;

use super::json::digits;

const IDS_AT_ONCE: usize = 256;

/// A random UUID, as the apiserver's are.
pub fn new_id() -> HeaderValue {
    thread_local!(static RANDOM: RefCell<Vec<[u8; 16]>> = const { RefCell::new(Vec::new()) });
    let mut bytes = RANDOM.with_borrow_mut(|random| {
        if random.is_empty() {
            random.resize(IDS_AT_ONCE, [0; 16]);
            // aws-lc ends the process rather than fail here.
            let _ = aws_lc_rs::rand::fill(random.as_flattened_mut());
        }
        random.pop().unwrap_or_default()
    });
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let mut text = [b'-'; 36];
    for (byte, place) in bytes.into_iter().zip([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34]) {
        text[place] = b"0123456789abcdef"[usize::from(byte >> 4)];
        text[place + 1] = b"0123456789abcdef"[usize::from(byte & 0x0f)];
    }
    let mut id = HeaderValue::from_bytes(&text).unwrap_or(HeaderValue::from_static(""));
    // Keeps it out of HTTP/2's header table, where it would push out the headers that do repeat.
    id.set_sensitive(true);
    id
}

/// As Kubernetes' `MicroTime`.
pub fn timestamp(time: SystemTime) -> [u8; 27] {
    let time = OffsetDateTime::from(time);
    let (year, month, day) = time.to_calendar_date();
    let mut text = *b"0000-00-00T00:00:00.000000Z";
    digits(&mut text[0..4], year.unsigned_abs());
    digits(&mut text[5..7], u8::from(month).into());
    digits(&mut text[8..10], day.into());
    digits(&mut text[11..13], time.hour().into());
    digits(&mut text[14..16], time.minute().into());
    digits(&mut text[17..19], time.second().into());
    digits(&mut text[20..26], time.microsecond());
    text
}
