//! The everyday commands of `commands.txt`, which kubectl 1.17 runs against a real 1.17 and through the proxy.

use std::fs;

use lab::{Client, Kubectl, Output, Release};

use super::twins::twins;
use crate::support;

const FOLDER: &str = "tests/e2e/emulation/kubectl";

struct Site {
    kubectl: Kubectl,
    /// What the last `keep` has printed.
    kept: String,
}

impl Site {
    fn new(client: &Client) -> Self {
        let kubectl = client.kubectl().release(Release::V1_17).namespace("shop");
        Self { kubectl: kubectl.env("KUBE_EDITOR", "sed -i s/green/edited/"), kept: String::new() }
    }

    async fn run(&mut self, expectation: &str, command: &str) -> (Option<i32>, Vec<String>) {
        let folder = format!("{}/", support::repository(FOLDER).display());
        let expand = |word: &str| word.replace("$HERE/", &folder).replace("$KEPT", &self.kept);
        let args: Vec<_> = command.split(' ').map(expand).collect();
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        let Output { code, stdout, stderr } = self.kubectl.output(&args, b"").await;
        if expectation == "keep" {
            self.kept = stdout.clone();
        }
        (code, stdout.lines().chain(stderr.lines()).map(without_chance).collect())
    }
}

/// A line without its alignment, and without the ages, times, UIDs and temporary files that no two runs share.
fn without_chance(line: &str) -> String {
    let is_chance = |word: &&str| {
        let starts_with_digit = word.starts_with(|c: char| c.is_ascii_digit());
        let is_age = starts_with_digit && word.ends_with('s');
        let is_time = starts_with_digit && word.matches(':').count() == 2;
        let is_uid = word.len() == 36 && word.matches('-').count() == 4;
        is_age || is_time || is_uid || word.contains("/LIVE-") || word.contains("/MERGED-")
    };
    line.split_whitespace().filter(|word| !is_chance(word)).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn everyday_commands_end_as_on_1_17() {
    let twins = twins().await;
    let proxy = support::proxy(&twins.upstream).flag("--emulated-version=1.17").start().await;
    let (mut old, mut proxied) = (Site::new(&twins.old.admin), Site::new(&twins.client.with_port(proxy.port())));
    let list = fs::read_to_string(support::repository(FOLDER).join("commands.txt")).unwrap();
    let lines: Vec<_> = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert!(lines.len() >= 60);

    let mut surprises = Vec::new();
    for line in lines {
        let (expectation, command) = line.split_once(' ').unwrap();
        let command = command.trim_start();
        let (expected, got) = tokio::join!(old.run(expectation, command), proxied.run(expectation, command));
        let succeeded = [expected.0 == Some(0), got.0 == Some(0)];
        let is_met = match expectation {
            "same" | "keep" => succeeded == [true, true] && got == expected,
            "fails" => succeeded == [false, false] && got == expected,
            "other" => got.0 == expected.0 && got != expected,
            "worse" => succeeded == [true, false],
            "extra" => succeeded == [false, true],
            _ => panic!("no such expectation: {line}"),
        };
        if !is_met {
            surprises.push(format!("{line}\n  1.17:  {expected:?}\n  proxy: {got:?}"));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));

    let request = twins.upstream.admin.get("/apis/certificates.k8s.io/v1/certificatesigningrequests/jane").await.json();
    assert_eq!(request["spec"]["signerName"], "kubernetes.io/kube-apiserver-client");
}
