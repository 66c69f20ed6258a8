//! Text as people save it.

use std::ffi::OsStr;

pub const BOM: char = '\u{feff}';

/// UTF-8 with or without a byte order mark, or the UTF-16 that PowerShell's `>` writes. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into())
}

/// Whether this is a key, a token or a whole file where the name of a file belongs. No error may repeat such a thing.
pub fn is_content(name: &str) -> bool {
    // How PEM begins, plain and in base64, and how a JWT does.
    const BEGINNINGS: [&str; 3] = ["-----BEGIN", "LS0tLS1CRUdJT", "eyJhbGci"];
    name.len() > 512 || name.trim_end().contains('\n') || BEGINNINGS.iter().any(|start| name.contains(start))
}

/// YAML without the empty documents that a closing `---` adds.
pub fn without_closing_separators(yaml: &str) -> &str {
    let tail = yaml.split_inclusive('\n').rev().take_while(|line| is_separator(line) || is_blank(line));
    let (mut start, mut end) = (yaml.len(), yaml.len());
    for line in tail {
        start -= line.len();
        if is_separator(line) {
            end = start;
        }
    }
    &yaml[..end]
}

/// A line between YAML documents. Files that were joined with `cat` have their byte order marks in the middle.
pub fn is_separator(line: &str) -> bool {
    line.trim_start_matches(BOM).strip_prefix("---").is_some_and(is_blank)
}

/// A line with nothing, or only a comment.
pub fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// Text copied from a web page has no-break spaces, and they look like the spaces that YAML needs.
pub fn line_with_no_break_space(yaml: &str) -> Option<usize> {
    let has_one = |line: &str| line.split('#').next().is_some_and(|code| code.contains('\u{a0}'));
    yaml.lines().position(has_one).map(|index| index + 1)
}

/// `word` as a shell must see it, for a command that is printed to be pasted.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_in_every_encoding() {
        for bytes in [&b"a\xc3\xa9"[..], b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"] {
            assert_eq!(decode(bytes).as_deref(), Some("aé"));
        }
        assert_eq!([decode(b"\x30\x82\x01"), decode(b"\xff\xfea\0b")], [None, None]);
    }

    #[test]
    fn only_separators_at_the_end_are_cut() {
        assert_eq!(without_closing_separators("---\na: b\n# c\n--- # d\r\n\n---\n# e"), "---\na: b\n# c\n");
        assert_eq!(without_closing_separators("a: b\n---\nc: d\n\n"), "a: b\n---\nc: d\n\n");
    }
}
