//! The binary as users get it, built outside the checkout. Run with `cargo test --test e2e install -- --ignored`.

use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{does_its_main_job, scratch_dir};
use serde_json::Value;

use crate::support::{VESTIBULE, repository};

const RELEASE: &str = concat!("vestibule-", env!("CARGO_PKG_VERSION"));

#[test]
fn a_build_in_the_checkout_has_the_allocators_settings() {
    has_the_allocators_settings(Path::new(VESTIBULE));
}

#[tokio::test]
#[ignore = "compiles the crate again"]
async fn a_build_from_the_package_is_the_same_program() {
    let binary = install(&package());
    has_the_allocators_settings(&binary);
    does_its_main_job(&binary).await;
}

/// The folder with the files that a registry would get.
fn package() -> PathBuf {
    let dir = scratch_dir("package");
    let mut package = Command::new(env!("CARGO"));
    package.args(["package", "--locked", "--no-verify", "--allow-dirty", "--package=vestibule", "--target-dir"]);
    run(package.arg(&dir).current_dir(repository("")));
    run(Command::new("tar").args(["-xzf", &format!("package/{RELEASE}.crate")]).current_dir(&dir));
    dir.join(RELEASE)
}

/// Unoptimized, and with the dependencies that are built already.
fn install(package: &Path) -> PathBuf {
    let (root, target) = (scratch_dir("install"), Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--locked", "--debug", "--target-dir"]).arg(target).arg("--root").arg(&root);
    for setting in ["opt-level=0", "debug=false", "incremental=false"] {
        install.arg(format!("--config=profile.dev.package.vestibule.{setting}"));
    }
    run(install.arg("--path").arg(package).current_dir(&root));
    root.join("bin/vestibule")
}

/// Asks jemalloc for its own report, as JSON, at the program's exit.
fn has_the_allocators_settings(binary: &Path) {
    let mut version = Command::new(binary);
    version.arg("--version").env("_RJEM_MALLOC_CONF", "stats_print:true,stats_print_opts:J");
    let report: Value = serde_json::from_slice(&version.output().unwrap().stderr).unwrap();
    assert_eq!(report["jemalloc"]["arenas"]["dirty_decay_ms"], 100);
    assert_eq!(report["jemalloc"]["stats"]["background_thread"]["num_threads"], 1);
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
