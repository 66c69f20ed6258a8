//! Statuses and signals.

use std::os::unix::process::CommandExt;
use std::path::Path;

use lab::{command, virtual_cluster};
use rustix::process::{Signal, kill_process, kill_process_group};

use super::{Running, WHOAMI, run, shell, succeeds};
use crate::support::{VESTIBULE, output};

#[tokio::test]
async fn the_status_is_the_one_that_a_shell_would_give() {
    let kubeconfig = virtual_cluster().await.admin.kubeconfig();
    for (words, code) in [
        (&["sh", "-c", "exit 7"][..], 7),
        (&["sh", "-c", "kill -KILL $$"], 137),
        (&["no-such-program"], 127),
        (&[kubeconfig.to_str().unwrap()], 126),
    ] {
        let output = output(run(&kubeconfig, &[], words), b"").await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(code), ""), "{words:?}: {output:?}");
        assert_eq!(output.stderr.contains("can't be run"), matches!(code, 126 | 127), "{output:?}");
    }
}

#[tokio::test]
async fn a_signal_for_the_process_is_forwarded_and_no_file_stays() {
    let kubeconfig = virtual_cluster().await.admin.kubeconfig();
    for signal in [Signal::TERM, Signal::USR1] {
        let mut running = Running::start(shell(&kubeconfig, "echo $KUBECONFIG; exec cat"));
        let own_kubeconfig = running.line().await;
        let _open_input = running.child.stdin.take();
        kill_process(running.pid(), signal).unwrap();
        assert_eq!(running.finish().await, Some(128 + signal.as_raw()));
        assert!(!Path::new(&own_kubeconfig).parent().unwrap().exists());
    }
}

#[tokio::test]
async fn a_signal_for_the_group_arrives_once_and_the_proxy_outlives_it() {
    let api = virtual_cluster().await;
    let script = format!(
        "exec 3<&0; trap '' TERM; cat <&3 & trap 'echo term' TERM; trap 'echo usr1' USR1; echo ready
         until wait; do :; done; {WHOAMI}"
    );
    let mut command = shell(api.admin.kubeconfig(), &script);
    command.process_group(0);
    let mut running = Running::start(command);
    assert_eq!(running.line().await, "ready");

    // With the proxy stopped, a second copy of the signal can't merge with the first.
    kill_process(running.pid(), Signal::STOP).unwrap();
    kill_process_group(running.pid(), Signal::TERM).unwrap();
    assert_eq!(running.line().await, "term");
    kill_process(running.pid(), Signal::CONT).unwrap();
    for _ in 0..2 {
        kill_process(running.pid(), Signal::USR1).unwrap();
        assert_eq!(running.line().await, "usr1");
    }
    drop(running.child.stdin.take());
    assert_eq!(running.line().await, api.admin.whoami().await.unwrap()["username"]);
    assert_eq!(running.finish().await, Some(0));
}

#[tokio::test]
async fn a_signal_that_the_caller_ignores_stays_ignored() {
    let mut nohup = command("nohup");
    nohup.env("KUBECONFIG", virtual_cluster().await.admin.kubeconfig());
    nohup.args([VESTIBULE, "run", "--", "sh", "-c", "kill -HUP $$ $PPID; echo alive"]);
    assert_eq!(succeeds(nohup).await.stdout, "alive\n");
}
