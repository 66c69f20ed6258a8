//! How much later a command ends under `vestibule run`.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use lab::{Release, Tool, command, scratch_dir};

use super::Bench;
use crate::report::{Figure, Row, Target, Unit};

pub fn run(bench: &Bench) -> Vec<Row> {
    let (kubeconfig, home) = (bench.apiserver().admin.kubeconfig(), scratch_dir("home"));
    let kubectl = Tool::Kubectl(Release::Current).path();
    let prefix = [bench.launcher.binary.as_os_str(), "run".as_ref(), "--".as_ref()];
    let cases = [
        ("true", vec!["true".as_ref()], Target::Value(0.2)),
        ("kubectl get namespaces", vec![kubectl.as_os_str(), "get".as_ref(), "namespaces".as_ref()], Target::None),
    ];
    let mut rows = Vec::new();
    for (name, words, target) in cases {
        let mut figure = Figure::new(&format!("`vestibule run -- {name}`: time"), Unit::Seconds, target);
        for _ in 0..bench.options.rounds() {
            figure.measured.push(seconds(&[&prefix[..], &words].concat(), &kubeconfig, &home));
            figure.reference.push(seconds(&words, &kubeconfig, &home));
        }
        rows.push(figure.against("directly").into());
    }
    rows
}

fn seconds(words: &[&OsStr], kubeconfig: &Path, home: &Path) -> f64 {
    let mut program = command(words[0]);
    program.args(&words[1..]).env("KUBECONFIG", kubeconfig).env("HOME", home);
    let started = Instant::now();
    let output = program.output().expect("a program that starts");
    assert!(output.status.success(), "{words:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    started.elapsed().as_secs_f64()
}
