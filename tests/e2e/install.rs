//! The binary as users get it, built outside the checkout. Run with `cargo test --test e2e install -- --ignored`.

use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{Proxy, scratch_dir, virtual_cluster};
use serde_json::json;

use crate::support::repository;

const RELEASE: &str = concat!("vestibule-", env!("CARGO_PKG_VERSION"));

#[tokio::test]
#[ignore = "compiles the crate again"]
async fn from_the_package() {
    let dir = scratch_dir("package");
    let mut package = Command::new(env!("CARGO"));
    package.args(["package", "--locked", "--no-verify", "--allow-dirty", "--package=vestibule", "--target-dir"]);
    run(package.arg(&dir).current_dir(repository("")));
    run(Command::new("tar").args(["-xzf", &format!("package/{RELEASE}.crate")]).current_dir(&dir));
    does_its_main_job(&install(&["--path", dir.join(RELEASE).to_str().unwrap()])).await;
}

#[tokio::test]
#[ignore = "compiles the crate again"]
async fn from_the_last_commit() {
    let commit = run(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(repository("")));
    let url = format!("file://{}", env!("CARGO_MANIFEST_DIR"));
    does_its_main_job(&install(&["--git", &url, "--rev", commit.trim(), "vestibule"])).await;
}

/// Unoptimized, and with the dependencies that are built already.
fn install(source: &[&str]) -> PathBuf {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let (root, target) = (scratch_dir("install"), Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--locked", "--debug", "--target-dir"]).arg(target).arg("--root").arg(&root);
    install.arg("--config=profile.dev.package.vestibule.opt-level=0");
    run(install.args(source).current_dir(&root));
    root.join("bin/vestibule")
}

async fn does_its_main_job(binary: &Path) {
    let api = virtual_cluster().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "old").await;
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:old")).await;
    let token = api.token_with(&namespace, "old", json!({"audiences": ["https://kubernetes.default.svc.k8s.x"]})).await;
    let path = format!("/api/v1/namespaces/{namespace}");
    api.client().with_token(&token).get(&path).await.expect(401);

    let proxy = Proxy::builder(binary, api).flag("--cluster-domain=k8s.x").start().await;
    assert_eq!(proxy.client().with_token(&token).get(&path).await.expect(200).json()["metadata"]["selfLink"], path);
    proxy.client().get(&path).await.expect(401);
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
