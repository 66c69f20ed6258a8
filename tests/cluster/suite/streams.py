"""The kubectl commands that hold a connection open, against a real pod. Each route to a cluster must carry them."""

import http.client
import os
import secrets
import unittest

from .kubectl import Kubectl
from .manifests import container, pod
from .options import options
from .process import PATIENCE, CommandError, background, run, scratch_dir

POD = "shell"
SCRIPT = "echo served > /data/index.html; echo started > /data/log; httpd -p 8080 -h /data; exec tail -f /data/log"
_check = unittest.TestCase()


def start_pod(kubectl: Kubectl) -> None:
    fields = {
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    shell = container("shell", options().busybox_image, ["sh", "-c", SCRIPT], **fields)
    kubectl.apply(pod(POD, shell, volumes=[{"name": "data", "emptyDir": {}}]))
    kubectl.wait("condition=Ready", f"pod/{POD}")


def check_exec(kubectl: Kubectl) -> None:
    for websockets in ("true", "false"):
        protocol = ["env", f"KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets}"]
        upper = run(*protocol, *kubectl.command("exec", "-i", POD, "--", "tr", "a-z", "A-Z"), stdin="hello\n")
        _check.assertEqual(upper, "HELLO\n")
        with _check.assertRaisesRegex(CommandError, "ended with 7:\nfailed\n"):
            run(*protocol, *kubectl.command("exec", POD, "--", "sh", "-c", "echo failed >&2; exit 7"))


def check_logs(kubectl: Kubectl) -> None:
    _check.assertEqual(kubectl("logs", POD).splitlines()[0], "started")
    with background(*kubectl.command("logs", POD, "--follow", "--tail=1")) as follow:
        follow.line()
        line = secrets.token_hex()
        kubectl("exec", POD, "--", "sh", "-c", f"echo {line} >> /data/log")
        _check.assertEqual(follow.line(), line)


def check_cp(kubectl: Kubectl) -> None:
    sent, received = scratch_dir() / "sent", scratch_dir() / "received"
    sent.write_bytes(os.urandom(3 << 20))
    kubectl("cp", sent, f"{POD}:/data/copy")
    kubectl("cp", f"{POD}:/data/copy", received)
    _check.assertTrue(sent.read_bytes() == received.read_bytes(), "the copy differs")


def check_port_forward(kubectl: Kubectl) -> None:
    with kubectl.port_forward(f"pod/{POD}", 8080) as port:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        connection.request("GET", "/")
        _check.assertEqual(connection.getresponse().read(), b"served\n")
        connection.close()


def check_watch(kubectl: Kubectl) -> None:
    with background(*kubectl.command("get", "pod", POD, "--watch", "-o=jsonpath={..labels.seen}{'\\n'}")) as watch:
        watch.line()
        value = secrets.token_hex(8)
        kubectl("label", "pod", POD, "--overwrite", f"seen={value}")
        while watch.line() != value:
            pass


def check_all(kubectl: Kubectl) -> None:
    for check in (check_exec, check_logs, check_cp, check_port_forward, check_watch):
        check(kubectl)
