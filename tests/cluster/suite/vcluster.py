"""A real vcluster in a sandbox, from the chart and the image that the suite was given."""

import base64
import contextlib
import unittest
from collections.abc import Iterator
from typing import ClassVar

from .kubectl import Kubectl, Object
from .options import REPOSITORY, options
from .process import Word, run, scratch_dir, scratch_file, wait_for
from .release import VCLUSTER, helm, values_flag
from .sandbox import Case

ADMIN = "kubernetes-super-admin"
PODS = f"app=vcluster,release={VCLUSTER}"
RECIPES = REPOSITORY / "deploy/vcluster"


class VCluster:
    def __init__(self, host: Kubectl) -> None:
        self._host = host

    def create(self, values: Object, *flags: Word) -> None:
        self._helm("install", *self._inputs(), values_flag(values), *flags)

    def install(self, values: Object, *flags: Word) -> None:
        self.create(values, *flags)
        self.await_ready()

    def upgrade(self, *flags: Word) -> None:
        self._helm("upgrade", "--reuse-values", *flags)
        self.await_ready()

    def roll_back(self) -> None:
        helm(self._host, "rollback", VCLUSTER)
        self.await_ready()

    def uninstall(self) -> None:
        """The chart may have made objects outside the namespace."""
        helm(self._host, "uninstall", VCLUSTER, "--ignore-not-found")

    def render(self, template: str, *flags: Word) -> str:
        return self._helm("template", *self._inputs(), f"--show-only=templates/{template}", *flags)

    def cli(self, *args: str) -> None:
        """With a configuration of its own, so that it is logged in to no platform and sends no telemetry."""
        config = scratch_dir() / "config.json"
        config.write_text('{"telemetryDisabled": true}')
        flags = [f"--namespace={self._host.namespace}", f"--config={config}"]
        run("env", "VCLUSTER_SKIP_VERSION_CHECK=true", str(options().vcluster_cli), *args, *flags, quote_output=True)

    def pod(self) -> Object:
        (pod,) = self._host.pods(PODS)
        return pod

    def secret(self, name: str, key: str) -> str:
        return base64.b64decode(self._host.get(f"secret/{name}")["data"][key]).decode()

    def await_ready(self) -> None:
        workload = self._host("get", "statefulsets,deployments", f"--selector={PODS}", "--output=name").strip()
        self._host.await_rollout(workload)
        self._host.wait("condition=Ready", f"pod/{self.pod()['metadata']['name']}")
        self._host.wait("create", f"secret/vc-{VCLUSTER}")

    @contextlib.contextmanager
    def connect(self, pod_port: int = 8443) -> Iterator[Kubectl]:
        """Its administrator, by default past any proxy."""
        kubeconfig = scratch_file(self.secret(f"vc-{VCLUSTER}", "config"))
        with self._host.port_forward(f"pod/{self.pod()['metadata']['name']}", pod_port) as port:
            kubectl = Kubectl(kubeconfig, flags=(f"--server=https://localhost:{port}",))
            wait_for("default service account", lambda: kubectl.get("serviceaccount/default"))
            yield kubectl

    def _helm(self, verb: str, *flags: Word) -> str:
        return helm(self._host, verb, VCLUSTER, str(options().vcluster_chart), *flags)

    def _inputs(self) -> list[str]:
        image = options().vcluster_image
        assert image
        registry, _, repository = image.repository.partition("/")
        parts = {"registry": registry, "repository": repository, "tag": image.tag}
        own = {"telemetry": {"enabled": False}, "controlPlane": {"statefulSet": {"image": parts}}}
        return [*(f"--values={file}" for file in options().vcluster_values), values_flag(own)]


@unittest.skipUnless(options().vcluster_chart, "it needs --vcluster-chart and --vcluster-image")
class VClusterCase(Case):
    """Cases that share a vcluster with these values."""

    # vcluster runs as root.
    pod_security = "baseline"
    values: ClassVar[Object] = {}
    vcluster: ClassVar[VCluster]

    @classmethod
    def prepare(cls) -> None:
        cls.vcluster = VCluster(cls.host)
        cls.sandbox.cleanups.callback(cls.vcluster.uninstall)
        cls.vcluster.install(cls.values)


needs_cli = unittest.skipUnless(options().vcluster_cli, "it needs --vcluster-cli")
