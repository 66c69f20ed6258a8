"""kubectl, for one kubeconfig and namespace."""

import json
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from .forward import relay
from .process import PATIENCE, Word, run, wait_for

Object = dict[str, Any]


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: Path
    namespace: str = "default"
    flags: tuple[str, ...] = ()

    def __call__(self, *args: Word, stdin: str = "") -> str:
        return run(*self.command(*args), stdin=stdin)

    def command(self, *args: Word) -> list[Word]:
        return ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}", *self.flags, *args]

    def with_flags(self, *flags: str) -> Self:
        return replace(self, flags=(*self.flags, *flags))

    def get(self, *args: str) -> Object:
        found: Object = json.loads(self("get", *args, "--output=json"))
        return found

    def apply(self, *objects: Object) -> None:
        """On the server, because the client's annotation would put a Secret's data into error messages."""
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self("apply", "--server-side", "--filename=-", stdin=items)

    def whoami(self) -> str:
        return self("auth", "whoami", "--output=jsonpath={.status.userInfo.username}")

    def wait(self, condition: str, *targets: str) -> None:
        self("wait", f"--for={condition}", f"--timeout={PATIENCE}s", *targets)

    def await_rollout(self, workload: str) -> None:
        self("rollout", "status", workload, f"--timeout={PATIENCE}s")

    def await_log(self, target: str, container: str, text: str) -> None:
        wait_for(f"{text!r} in the log of {target}", lambda: text in self("logs", target, f"--container={container}"))

    def pods(self, selector: str) -> list[Object]:
        """Those that are not being deleted."""
        pods = self.get("pods", f"--selector={selector}")["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def sync_volumes(self, selector: str) -> None:
        """A change to a pod makes the kubelet refresh its volumes now, and not within a minute or two."""
        self("annotate", "pods", f"--selector={selector}", "--overwrite", f"sync={os.urandom(4).hex()}")

    def port_forward(self, target: str, port: int | str) -> AbstractContextManager[int]:
        """Yields the local port."""
        return relay(self.forward_command(target, port))

    def forward_command(self, target: str, port: int | str) -> list[Word]:
        return self.command("port-forward", "--address=127.0.0.1", target, f":{port}")
