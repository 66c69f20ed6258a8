"""A namespace for each class of cases, and the removal of all that the suite creates."""

import contextlib
import secrets
import sys
import unittest
from typing import ClassVar

from .kubectl import Kubectl, Object
from .manifests import RBAC, account, binding, manifest
from .options import options
from .process import PATIENCE, CommandError

# Everything outside a namespace has this label, with a value that no other run has.
LABEL, RUN = "vestibule-cluster-suite", secrets.token_hex(3)
_kinds = {"Namespace"}
# After an interrupt, unittest runs no cleanups.
_pending = contextlib.ExitStack()


def check_cluster() -> None:
    host = Kubectl(options().kubeconfig)
    try:
        # Without a context, kubectl would try localhost:8080.
        host("config", "view", "--minify")
        host("auth", "can-i", "*", "*", "--all-namespaces")
    except CommandError as error:
        sys.exit(f"{error}Fix: give a kubeconfig whose current context is an administrator of a running test cluster")


def remove_all() -> None:
    try:
        _pending.close()
    finally:
        _remove(f"{LABEL}={RUN}", f"--timeout={PATIENCE}s")


def _remove(selector: str, *flags: str) -> None:
    Kubectl(options().kubeconfig)("delete", ",".join(sorted(_kinds)), f"--selector={selector}", *flags)


class Sandbox:
    """A new namespace, and the cluster-wide objects that go with it."""

    def __init__(self, purpose: str, pod_security: str) -> None:
        self.name = f"vestibule-{RUN}-{purpose}"
        self.kubectl = Kubectl(options().kubeconfig, self.name)
        self.labels = {LABEL: RUN, f"{LABEL}-namespace": self.name}
        self.cleanups = _pending.enter_context(contextlib.ExitStack())
        namespace = manifest("v1", "Namespace", self.name)
        namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": pod_security}
        self.apply_cluster_wide(namespace)
        self.kubectl.wait("create", "serviceaccount/default", "configmap/kube-root-ca.crt")

    def apply_cluster_wide(self, *objects: Object) -> None:
        for made in objects:
            assert made["metadata"]["name"].startswith(self.name)
            made["metadata"].setdefault("labels", {}).update(self.labels)
            _kinds.add(made["kind"])
        self.kubectl.apply(*objects)

    def grant(self, service_account: str, *rules: Object) -> None:
        """Creates a service account with these rights in the whole cluster."""
        name = f"{self.name}-{service_account}"
        self.kubectl.apply(manifest("v1", "ServiceAccount", service_account))
        self.apply_cluster_wide(
            manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
            binding("ClusterRoleBinding", name, name, account(self.name, service_account)),
        )

    def remove(self) -> None:
        self.cleanups.close()
        _remove(f"{LABEL}-namespace={self.name}", "--wait=false")

    def describe(self) -> str:
        """The state of the pods, the warnings, and the end of each log."""
        views = [["get", "pods", "--output=wide"], ["events", "--types=Warning"]]
        for pod in self.kubectl("get", "pods", "--output=name").split():
            views.append(["logs", pod, "--all-containers", "--prefix", "--ignore-errors", "--tail=15"])
        parts = [f"\n--- namespace {self.name} ---\n"]
        for view in views:
            try:
                parts.append(self.kubectl(*view))
            except CommandError as error:
                parts.append(str(error))
        return "".join(parts)


class Case(unittest.TestCase):
    """Cases that share a sandbox, which is described after a failure."""

    pod_security = "restricted"
    sandbox: ClassVar[Sandbox]
    host: ClassVar[Kubectl]

    @classmethod
    def setUpClass(cls) -> None:
        cls.sandbox = Sandbox(cls.__name__.lower(), cls.pod_security)
        cls.host = cls.sandbox.kubectl
        cls.addClassCleanup(cls.sandbox.remove)
        try:
            cls.prepare()
        except AssertionError as error:
            error.add_note(cls.sandbox.describe())
            raise

    @classmethod
    def prepare(cls) -> None:
        """Installs what the cases share."""

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult | None:
        assert result is not None
        before = len(result.failures) + len(result.errors)
        super().run(result)
        if len(result.failures) + len(result.errors) > before:
            print(self.sandbox.describe(), file=sys.stderr)
        return result
