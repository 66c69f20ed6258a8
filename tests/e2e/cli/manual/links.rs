//! Every link to a file of the repository leads somewhere.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::cli::{read, succeeds, text};
use crate::support::repository;

#[tokio::test]
async fn every_relative_link_in_a_page_resolves() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in tracked(&["*.md"]).await {
        for target in links(&read(repository(&page))) {
            count += 1;
            if !resolves(&repository(&page), &target) {
                broken.push(format!("{page}: {target}"));
            }
        }
    }
    assert!(count > 0 && broken.is_empty(), "of {count} links, these lead nowhere: {broken:#?}");
}

#[tokio::test]
async fn every_page_that_the_program_or_a_manifest_names_exists() {
    let mention = Regex::new("docs/[A-Za-z0-9_-]+[.]md(#[A-Za-z0-9_-]+)?").unwrap();
    let (mut count, mut broken) = (0, Vec::new());
    for file in tracked(&["src", "deploy", "certs"]).await {
        for target in mention.find_iter(&String::from_utf8_lossy(&fs::read(repository(&file)).unwrap())) {
            count += 1;
            if !resolves(&repository("README.md"), target.as_str()) {
                broken.push(format!("{file}: {}", target.as_str()));
            }
        }
    }
    assert!(count > 0 && broken.is_empty(), "of {count} mentions, these lead nowhere: {broken:#?}");
}

#[test]
fn links_and_anchors_are_read_as_github_reads_them() {
    let page = "# The `--as` flag, [again](a.md)\n```sh\n# comment [b](b.md)\n```\n## Use\n## Use\n\
                `x[0](y)` [two\nlines](../c.md#d \"title\") [e](https://e.test)\n\n[f]: f.md\n";
    assert_eq!(links(page), ["a.md", "../c.md#d", "f.md"]);
    assert_eq!(anchors(page), ["the---as-flag-again", "use", "use-1"]);
}

async fn tracked(patterns: &[&str]) -> Vec<String> {
    let mut git = lab::command("git");
    // The checkout may belong to another user, as it does in a container.
    git.args(["-c", "safe.directory=*", "-C", text(&repository("")), "ls-files", "-z", "--"]).args(patterns);
    let listed = succeeds(git).await.stdout;
    listed.split_terminator('\0').filter(|file| repository(file).is_file()).map(String::from).collect()
}

fn resolves(page: &Path, target: &str) -> bool {
    let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file: PathBuf = if path.is_empty() { page.into() } else { page.with_file_name(path) };
    let is_page = file.extension().is_some_and(|extension| extension == "md");
    file.exists() && (anchor.is_empty() || !is_page || anchors(&read(file)).iter().any(|known| known == anchor))
}

/// The targets of inline links and of link definitions, apart from URLs.
fn links(page: &str) -> Vec<String> {
    let prose = Regex::new("`[^`]*`").unwrap().replace_all(&outside_code_blocks(page).join("\n"), "").into_owned();
    let link = Regex::new(r"(?m)(?:\]\(|^\[[^\]\n]+\]: +)([^) \n]+)").unwrap();
    link.captures_iter(&prose).map(|found| found[1].to_owned()).filter(|target| !target.contains(':')).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let (link_target, mut uses) = (Regex::new(r"\]\([^)]*\)").unwrap(), HashMap::new());
    let headings = outside_code_blocks(page).into_iter().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let title = link_target.replace_all(heading.trim_start_matches('#').trim(), "").to_lowercase();
        let anchor = title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-");
        let earlier = *uses.entry(anchor.clone()).and_modify(|count| *count += 1).or_insert(0);
        if earlier == 0 { anchor } else { format!("{anchor}-{earlier}") }
    };
    headings.map(anchor).collect()
}

fn outside_code_blocks(page: &str) -> Vec<&str> {
    let mut is_code = false;
    let is_prose = |line: &&str| {
        let is_fence = line.trim_start().starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence
    };
    page.lines().filter(is_prose).collect()
}
