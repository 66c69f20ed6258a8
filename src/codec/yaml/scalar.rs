//! Reads the strings that go-yaml writes: plain, quoted or literal, on one line or several.

use std::borrow::Cow;

const BREAKS: [char; 3] = ['\n', '\u{2028}', '\u{2029}'];

/// The value that `source`, all that follows a key's colon, stands for. `indent` is that of the key.
pub fn read(source: &[u8], indent: usize) -> Option<Cow<'_, str>> {
    let source = str::from_utf8(source).ok()?.trim_start_matches(' ');
    if let Some(block) = source.strip_prefix('|') {
        return literal(block, indent).map(Cow::Owned);
    }
    let folded = unfold(source.trim_end_matches('\n'));
    if let Some(quoted) = folded.strip_prefix('\'') {
        Some(quoted.strip_suffix('\'')?.replace("''", "'").into())
    } else if let Some(quoted) = folded.strip_prefix('"') {
        unescape(quoted.strip_suffix('"')?).map(Cow::Owned)
    } else {
        Some(folded)
    }
}

/// A long string is broken at a space. The line after any break is indented.
fn unfold(source: &str) -> Cow<'_, str> {
    if !source.contains(BREAKS) {
        return source.into();
    }
    source.split_inclusive(BREAKS).map(|line| line.trim_start_matches(' ').replace('\n', " ")).collect()
}

/// go-yaml indents a block by two more than its key, and its header says whether the last line break counts.
fn literal(block: &str, indent: usize) -> Option<String> {
    let (header, lines) = block.split_once('\n')?;
    let margin = " ".repeat(indent + 2);
    let mut text: String =
        lines.split_inclusive(BREAKS).map(|line| line.strip_prefix(&margin).unwrap_or(line)).collect();
    if header.contains('-') {
        text.pop();
    }
    Some(text)
}

fn unescape(quoted: &str) -> Option<String> {
    let mut text = String::with_capacity(quoted.len());
    let mut rest = quoted;
    while let Some((plain, escape)) = rest.split_once('\\') {
        let code = |digits: usize| char::from_u32(u32::from_str_radix(escape.get(1..=digits)?, 16).ok()?);
        let (character, len) = match escape.bytes().next()? {
            b'x' => (code(2)?, 3),
            b'u' => (code(4)?, 5),
            b'U' => (code(8)?, 9),
            letter => (named_escape(letter)?, 1),
        };
        text.push_str(plain);
        text.push(character);
        rest = &escape[len..];
    }
    Some(text + rest)
}

fn named_escape(letter: u8) -> Option<char> {
    Some(match letter {
        b'0' => '\0',
        b'a' => '\x07',
        b'b' => '\x08',
        b't' => '\t',
        b'n' => '\n',
        b'v' => '\x0b',
        b'f' => '\x0c',
        b'r' => '\r',
        b'e' => '\x1b',
        b'N' => '\u{85}',
        b'_' => '\u{a0}',
        b'L' => '\u{2028}',
        b'P' => '\u{2029}',
        b' ' | b'"' | b'/' | b'\\' => letter.into(),
        _ => return None,
    })
}
