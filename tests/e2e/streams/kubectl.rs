//! The real kubectl, through the proxy and a real apiserver, to a kubelet stand-in.

use std::fs;
use std::net::Ipv4Addr;

use lab::{Identity, Kubectl, Port, Release, scratch_dir, scratch_file, soon, wait_until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Shell;
use crate::support::noise;

/// Makes kubectl log each request.
const VERBOSE: &str = "-v=6";

#[derive(Clone, Copy, Debug)]
enum Transport {
    WebSocket,
    Spdy,
}

impl Transport {
    const ALL: [Self; 2] = [Self::WebSocket, Self::Spdy];

    fn kubectl(self, shell: &Shell) -> Kubectl {
        match self {
            Self::WebSocket => shell.kubectl(),
            Self::Spdy => shell.kubectl().spdy(),
        }
    }

    /// kubectl falls back to SPDY without a word, which would hide a broken WebSocket. Only SPDY uses POST.
    #[track_caller]
    fn assert_used(self, log: &str) {
        assert!(log.contains("101 Switching Protocols"), "{self:?}: {log}");
        assert_eq!(log.contains("POST"), matches!(self, Self::Spdy), "{self:?}: {log}");
    }
}

#[tokio::test]
async fn exec_carries_input_both_outputs_and_the_exit_status_in_every_identity_mode() {
    for identity in Identity::ALL {
        let shell = Shell::behind(|proxy| proxy.identity(identity)).await;
        for transport in Transport::ALL {
            let script = "tr a-z A-Z; echo $((6 * 7)) complaints >&2; exit 3";
            let args = [VERBOSE, "exec", "-i", "shell", "--", "sh", "-c", script];
            let output = transport.kubectl(&shell).output(&args, b"hello\n").await;
            assert_eq!((output.code, output.stdout.as_str()), (Some(3), "HELLO\n"), "{identity:?}: {output:?}");
            assert!(output.stderr.contains("42 complaints"), "{identity:?}: {output:?}");
            transport.assert_used(&output.stderr);
        }
    }
}

#[tokio::test]
async fn attach_is_a_conversation() {
    let shell = Shell::start().await;
    for transport in Transport::ALL {
        let mut session = transport.kubectl(&shell).spawn(&[VERBOSE, "attach", "-i", "shell"]);
        for line in ["one", "two"] {
            session.send(&format!("{line}\n")).await;
            assert_eq!(session.line().await, line);
        }
        assert_eq!(session.finish().await, Some(0));
        transport.assert_used(&session.stderr());
    }
}

#[tokio::test]
async fn cp_moves_a_binary_file_both_ways() {
    let shell = Shell::start().await;
    let content = noise(3 << 20);
    let original = scratch_file("original", &content);
    for transport in Transport::ALL {
        let (name, copy) = (format!("{transport:?}.bin"), scratch_dir("copy").join("copy"));
        let remote = format!("shell:{name}");
        for (from, to) in [(original.to_str().unwrap(), remote.as_str()), (&remote, copy.to_str().unwrap())] {
            let output = transport.kubectl(&shell).output(&[VERBOSE, "cp", from, to], b"").await;
            assert_eq!(output.code, Some(0), "{output:?}");
            transport.assert_used(&output.stderr);
        }
        assert!(fs::read(shell.pod.dir.join(name)).unwrap() == content, "{transport:?}: the upload differs");
        assert!(fs::read(copy).unwrap() == content, "{transport:?}: the download differs");
    }
}

#[tokio::test]
async fn port_forward_carries_several_connections_at_once() {
    let shell = Shell::start().await;
    for transport in Transport::ALL {
        let port = Port::reserve();
        let args = [VERBOSE, "port-forward", "--address=127.0.0.1", "shell", &format!("{port}:80")];
        let mut session = transport.kubectl(&shell).spawn(&args);
        assert!(session.line().await.starts_with("Forwarding from"));

        let echo = async |length| {
            let (sent, mut received) = (noise(length), vec![0; length]);
            let mut tcp = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).await.unwrap();
            let (mut reader, mut writer) = tcp.split();
            tokio::try_join!(writer.write_all(&sent), reader.read_exact(&mut received)).unwrap();
            assert!(received == sent, "{transport:?}: the echo of {length} bytes differs");
        };
        soon("echoes", async { tokio::join!(echo(1), echo(70_000), echo(1 << 20)) }).await;
        transport.assert_used(&session.stderr());
    }
}

#[tokio::test]
async fn logs_follows_line_by_line_and_ends_with_the_container() {
    let shell = Shell::start().await;
    shell.pod.log("earlier");
    assert_eq!(shell.kubectl().run(&["logs", "shell"]).await, "earlier\n");

    let mut session = shell.kubectl().spawn(&["logs", "-f", "shell"]);
    assert_eq!(session.line().await, "earlier");
    for line in ["plain", r#"{"kind":"Pod","metadata":{"name":"only a log line"}}"#] {
        shell.pod.log(line);
        assert_eq!(session.line().await, line);
    }
    shell.pod.end_log();
    assert_eq!(session.finish().await, Some(0));
}

#[tokio::test]
async fn a_follower_that_is_killed_lets_go_of_the_kubelet() {
    let shell = Shell::start().await;
    let session = shell.kubectl().spawn(&["logs", "-f", "shell"]);
    wait_until("follower", || async { shell.pod.followers() == 1 }).await;
    drop(session);
    wait_until("end of the follower", || async { shell.pod.followers() == 0 }).await;
}

#[tokio::test]
async fn kubectl_1_17_watches_and_executes() {
    let shell = Shell::start().await;
    let kubectl = shell.kubectl().release(Release::V1_17);
    assert_eq!(kubectl.run(&["exec", "shell", "--", "echo", "old"]).await, "old\n");

    let mut watch = kubectl.spawn(&["get", "pods", "--watch", "-o", "name"]);
    assert_eq!(watch.line().await, "pod/shell");
    shell.api.pod(&shell.namespace, "second", "default").await;
    assert_eq!(watch.line().await, "pod/second");
}
