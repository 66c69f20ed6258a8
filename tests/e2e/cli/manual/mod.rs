//! The manual against the program.

mod links;
mod reference;

use std::fs;
use std::path::Path;

use super::read;
use crate::support::repository;

/// Each row of the page's tables begins with a message in backticks, in which `…` stands for what varies.
#[test]
fn every_message_in_the_troubleshooting_page_is_in_the_source() {
    let source = source_in(&repository("src"));
    let page = read(repository("docs/troubleshooting.md"));
    let (_, ours) = page.split_once("\n## From vestibule").expect("a section of our own messages");
    let messages: Vec<_> = ours.lines().filter_map(|row| Some(row.strip_prefix('`')?.split_once("` |")?.0)).collect();
    assert!(!messages.is_empty());
    let gone: Vec<_> =
        messages.iter().filter(|text| !text.split('…').all(|part| source.contains(part.trim()))).collect();
    assert!(gone.is_empty(), "docs/troubleshooting.md has messages that the source does not: {gone:#?}");
}

/// With continued string literals joined.
fn source_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source_in(&entry.unwrap().path())).collect();
    }
    String::from_utf8_lossy(&fs::read(path).unwrap()).split("\\\n").map(str::trim_start).collect()
}
