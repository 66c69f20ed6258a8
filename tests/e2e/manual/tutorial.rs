//! Types the whole tutorial into one Bash. Its ports are fixed, so that shell gets a network of its own.

use std::fs;
use std::os::unix::fs::symlink;

use lab::{Process, Release, Tool, scratch_file, wait_for};

use super::page::{Block, blocks};
use super::terminal::Terminal;
use crate::cli::text;
use crate::support::VESTIBULE;

/// With its own PID namespace, the shell takes its background jobs with it, however it ends.
const ISOLATE: &str = "unshare --user --map-root-user --net --pid --fork --kill-child";
const END_OF_BLOCK: &str = "end of block";

#[tokio::test]
async fn the_tutorial_prints_what_it_shows() {
    let [install, start_cluster, directly, run, serve, doctor, connect, forbidden, self_link, revoke, clean_up] =
        blocks("docs/tutorial.md");
    let terminal = Terminal::new(&[], &["unshare", "ip", "bash", "curl", "openssl", "sleep"]);
    terminal.install("vestibule", VESTIBULE.as_ref());

    install.leave_out("micromamba create", "it downloads the programs that the lab has in its cache");
    let tools = terminal.home.join("tools/bin");
    fs::create_dir_all(&tools).unwrap();
    symlink(Tool::Etcd.path(), tools.join("etcd")).unwrap();
    symlink(Tool::ApiServer(Release::Current).path(), tools.join("kube-apiserver")).unwrap();

    let steps = [start_cluster, directly, run, serve, doctor, connect, forbidden, self_link, revoke, clean_up];
    let typed: String = steps.iter().map(typed).collect();
    let script = scratch_file("tutorial", format!("set -e\nip link set lo up\n{typed}sleep infinity\n"));
    let shell = Process::spawn("tutorial", terminal.command(&format!("exec {ISOLATE} bash '{}'", text(&script))));
    for (index, block) in steps.iter().enumerate() {
        let screen = wait_for(&format!("the end of:\n{}", block.commands), || async {
            shell.assert_running();
            let log = shell.log();
            log.split_inclusive(END_OF_BLOCK).nth(index)?.strip_suffix(END_OF_BLOCK).map(String::from)
        })
        .await;
        block.compare(&screen);
    }
}

/// A failing command ends the shell, unless the page shows what its block prints.
fn typed(block: &Block) -> String {
    let on_failure = if block.shown.is_some() { "set +e" } else { "set -e" };
    format!("{on_failure}\n{}echo '{END_OF_BLOCK}'\n", block.commands)
}
