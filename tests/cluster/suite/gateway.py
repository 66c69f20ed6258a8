"""A release of the chart in gateway mode, and a kubectl that reaches its names without DNS."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from .forward import relay
from .kubectl import Kubectl, Object
from .process import run, wait_for
from .release import VCLUSTER, Release
from .sandbox import LABEL, RUN, Sandbox

DOMAIN = "k8s.example.test"
# Whatever else the cluster holds, the gateway serves only the Services with these labels.
SERVICE_LABELS = {LABEL: RUN}


class Gateway(Release):
    mode: ClassVar[Object] = {
        "discovery": {"enabled": True, "domain": DOMAIN, "selector": f"{LABEL}={RUN}"},
        # So that the replica that lists a vcluster as ready is the one that gets the requests.
        "replicas": 1,
        "env": {"VESTIBULE_SHUTDOWN_DELAY_DURATION": "0s"},
    }

    def __init__(self, sandbox: Sandbox, values: Object) -> None:
        # Its roles are outside the namespace.
        sandbox.cleanups.callback(self.uninstall)
        super().__init__(sandbox.kubectl, values)

    def read_notes_for(self, tenant: Sandbox) -> None:
        """Fills in the placeholders of the notes, as their reader would."""
        self.notes = re.sub(r"\bNAME\b", VCLUSTER, self.printed_notes()).replace("NAMESPACE", tenant.name)

    def state(self, tenant: Sandbox) -> str | None:
        """As the command in the notes lists it."""
        rows = map(str.split, run("sh", "-c", self.note("what it has found: (.*)")).splitlines())
        return next((row[2] for row in rows if row[0] == f"{tenant.name}/{VCLUSTER}"), None)

    def await_state(self, tenant: Sandbox, state: str | None) -> None:
        wait_for(f"state {state} of the vcluster in {tenant.name}", lambda: self.state(tenant) == state)

    @contextlib.contextmanager
    def enter_at(self, target: str, port: int | str, kubeconfig: Path, namespace: str) -> Iterator[Kubectl]:
        """A kubectl whose connections arrive at this port, with the kubeconfig's server in both SNI and Host."""
        with relay(self.host.forward_command(target, port), as_proxy=True) as local:
            kubectl = Kubectl(kubeconfig, namespace)
            cluster = kubectl("config", "view", "--minify", "--output=jsonpath={.clusters[0].name}")
            kubectl("config", "set-cluster", cluster, f"--proxy-url=http://127.0.0.1:{local}")
            yield kubectl


def name_url(tenant: Sandbox) -> str:
    return f"https://{VCLUSTER}.{tenant.name}.{DOMAIN}"


def path_url(host: str, tenant: Sandbox) -> str:
    return f"https://{host}/clusters/{tenant.name}/{VCLUSTER}"
