//! Finds the moments at which a watch can be ended without cutting an event in two.

use crate::api::media::Format;

/// Follows the bytes of a watch without parsing its events.
pub struct EventBoundary(Framing);

enum Framing {
    Unknown,
    Lines {
        is_at_line_start: bool,
    },
    /// Within the four bytes that give a frame's length.
    Prefix {
        bytes_seen: u8,
        len: u32,
    },
    Payload {
        remaining: usize,
    },
}

const FRAME_START: Framing = Framing::Prefix { bytes_seen: 0, len: 0 };

impl EventBoundary {
    /// In a format that is unknown or has no events, any moment is as good as another.
    pub fn new(format: Option<Format>) -> EventBoundary {
        EventBoundary(match format {
            Some(Format::Json) => Framing::Lines { is_at_line_start: true },
            Some(Format::ProtobufWatch) => FRAME_START,
            Some(Format::Yaml | Format::Protobuf) | None => Framing::Unknown,
        })
    }

    pub fn advance(&mut self, mut bytes: &[u8]) {
        while let Some(&first) = bytes.first() {
            let (next, used) = match self.0 {
                Framing::Unknown => return,
                Framing::Lines { .. } => (Framing::Lines { is_at_line_start: bytes.ends_with(b"\n") }, bytes.len()),
                Framing::Prefix { bytes_seen, len } => match (bytes_seen + 1, len << 8 | u32::from(first)) {
                    (4, 0) => (FRAME_START, 1),
                    (4, len) => (Framing::Payload { remaining: len as usize }, 1),
                    (bytes_seen, len) => (Framing::Prefix { bytes_seen, len }, 1),
                },
                Framing::Payload { remaining } if remaining <= bytes.len() => (FRAME_START, remaining),
                Framing::Payload { remaining } => {
                    (Framing::Payload { remaining: remaining - bytes.len() }, bytes.len())
                }
            };
            self.0 = next;
            bytes = &bytes[used..];
        }
    }

    pub fn is_between_events(&self) -> bool {
        matches!(
            self.0,
            Framing::Unknown | Framing::Lines { is_at_line_start: true } | Framing::Prefix { bytes_seen: 0, .. }
        )
    }
}
