"""A release of vestibule's chart, and the commands in its notes."""

import contextlib
import json
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from .kubectl import Kubectl, Object
from .options import REPOSITORY, options
from .process import Word, background, run, scratch_dir, scratch_file, wait_for

# The name that the docs use.
VCLUSTER = "team-a"
PODS = "app.kubernetes.io/name=vestibule"


def helm(host: Kubectl, *args: Word) -> str:
    return run("helm", f"--kubeconfig={host.kubeconfig}", f"--namespace={host.namespace}", *args)


def values_flag(values: Object) -> str:
    return f"--values={scratch_file(json.dumps(values))}"


def chart_under_test() -> tuple[Path, Object]:
    """The chart, and the values that give it the image. A packaged chart must find the image by itself."""
    if packaged := options().chart:
        return packaged, {}
    image = {"repository": options().image.repository, "tag": options().image.tag}
    return REPOSITORY / "deploy/helm/vestibule", {"image": image}


class Release:
    mode: ClassVar[Object] = {"vcluster": {"name": VCLUSTER}}

    def __init__(self, host: Kubectl, values: Object) -> None:
        self.host, self._base = host, values
        self.upgrade({})

    def upgrade(self, values: Object) -> None:
        """Installs the first values with these on top, and waits until only the new pods are left."""
        chart, image_values = chart_under_test()
        files = map(values_flag, [self.mode | image_values, self._base, values])
        helm(self.host, "upgrade", "--install", "vestibule", chart, *files)
        self.notes = self.printed_notes()
        self.await_rollout()

    def printed_notes(self) -> str:
        return helm(self.host, "get", "notes", "vestibule")

    def await_rollout(self) -> None:
        self.host.await_rollout("deployment/vestibule")
        pods = self.host.get("pods", f"--selector={PODS}")["items"]
        if leaving := [f"pod/{pod['metadata']['name']}" for pod in pods if "deletionTimestamp" in pod["metadata"]]:
            self.host.wait("delete", *leaving)

    def uninstall(self) -> None:
        helm(self.host, "uninstall", "vestibule", "--ignore-not-found")
        # Helm 4's --wait sometimes fails at once, with an object that is still being deleted.
        wait_for("end of the proxy's pods", lambda: not self.host.get("pods", f"--selector={PODS}")["items"])

    def note(self, pattern: str) -> str:
        """The first group of the pattern, on a line of the notes."""
        found = re.search(pattern, self.notes, re.MULTILINE)
        assert found, f"no {pattern} in the notes:\n{self.notes}"
        return found[1]

    def doctor(self) -> str:
        return run("sh", "-c", self.note("^If something fails: (.*)"), quote_output=True)

    def follow_notes(self) -> str:
        """Runs the printed commands as they are, port-forward included, and returns what `auth whoami` prints."""
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", 8443))
            except OSError as error:
                raise AssertionError("the notes forward port 8443, which is in use. Fix: stop what has it") from error
        folder = scratch_dir()
        with background("sh", "-c", self.note(r"^  (\(umask.*)"), cwd=folder) as shell:
            assert shell.line().startswith("Forwarding from 127.0.0.1:8443")
            return run("sh", "-c", self.note("^Then: (.*)"), cwd=folder)

    def kubeconfig(self, service_account: str = "default") -> Path:
        """The file that the notes write. If it gets a token, that is of this account in the release's namespace."""
        command = self.note(r"^  (\(umask.*kubeconfig\))")
        folder = scratch_dir()
        run("sh", "-c", command.replace("default/default", f"{self.host.namespace}/{service_account}"), cwd=folder)
        return folder / self.note(r"^Then: kubectl --kubeconfig (\S+)")

    @contextlib.contextmanager
    def connect(self, namespace: str, kubeconfig: Path | None = None) -> Iterator[Kubectl]:
        """A kubectl that goes through the proxy, by default with the kubeconfig of the notes."""
        with self.host.port_forward("service/vestibule", "https") as port:
            yield Kubectl(kubeconfig or self.kubeconfig(), namespace, (f"--server=https://127.0.0.1:{port}",))
