"""The chart in gateway mode, which finds two real vclusters of the same name, as in docs/gateway.md."""

import contextlib
import functools
import unittest
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from suite import streams
from suite.gateway import SERVICE_LABELS, Gateway, name_url
from suite.kubectl import Kubectl
from suite.manifests import kubeconfig
from suite.options import options
from suite.process import CommandError, scratch_file, wait_for
from suite.release import VCLUSTER
from suite.sandbox import Case, Sandbox
from suite.vcluster import ADMIN, VCluster, needs_cli

DOMAINS = {"blue": "cluster.local", "green": "k8s.green"}


class Tenant(NamedTuple):
    sandbox: Sandbox
    vcluster: VCluster


@unittest.skipUnless(options().vcluster_chart, "it needs --vcluster-chart and --vcluster-image")
class Discovered(Case):
    gateway: ClassVar[Gateway]
    blue: ClassVar[Tenant]
    green: ClassVar[Tenant]

    @classmethod
    def prepare(cls) -> None:
        cls.gateway = Gateway(cls.sandbox, {"discovery": {"allNamespaces": True}})
        cls.blue, cls.green = map(cls.create, DOMAINS)
        for tenant in (cls.blue, cls.green):
            tenant.vcluster.await_ready()
            cls.gateway.await_state(tenant.sandbox, "Ready")

    @classmethod
    def create(cls, colour: str) -> Tenant:
        sandbox = Sandbox(colour, "baseline")
        cls.addClassCleanup(sandbox.remove)
        vcluster = VCluster(sandbox.kubectl)
        sandbox.cleanups.callback(vcluster.uninstall)
        networking = {"advanced": {"clusterDomain": DOMAINS[colour]}}
        vcluster.create({"controlPlane": {"service": {"labels": SERVICE_LABELS}}, "networking": networking})
        return Tenant(sandbox, vcluster)

    @contextlib.contextmanager
    def connect(self, tenant: Tenant, token: str = "") -> Iterator[Kubectl]:
        """With the vcluster's own kubeconfig, and its name at the gateway as the server. A token replaces its user."""
        secret = functools.partial(tenant.vcluster.secret, f"vc-{VCLUSTER}")
        url = name_url(tenant.sandbox)
        text = kubeconfig(url, secret("certificate-authority"), {"token": token}) if token else secret("config")
        config = scratch_file(text)
        with self.gateway.enter_at("service/vestibule", "https", config, "default") as kubectl:
            yield kubectl.with_flags(f"--server={url}")

    def whoami(self, tenant: Tenant, token: str = "") -> str:
        with self.connect(tenant, token) as kubectl:
            return kubectl.whoami()

    def test_the_notes_lead_to_a_working_kubectl_and_a_diagnosis(self) -> None:
        for tenant in (self.blue, self.green):
            self.gateway.read_notes_for(tenant.sandbox)
            self.assertIn(ADMIN, self.gateway.follow_notes())
            diagnosis = self.gateway.doctor()
            for side in ("upstream", "host"):
                self.assertIn(f"the {side} grants the proxy all that it uses", diagnosis)

    def test_exec_logs_cp_port_forward_and_watch(self) -> None:
        with self.connect(self.green) as kubectl:
            wait_for("default service account", lambda: kubectl.get("serviceaccount/default"))
            streams.start_pod(kubectl)
            streams.check_all(kubectl)

    def test_a_token_gets_into_its_own_vcluster_only(self) -> None:
        for own, other in ((self.blue, self.green), (self.green, self.blue)):
            with self.connect(own) as kubectl:
                wait_for("default service account", lambda: kubectl.get("serviceaccount/default"))
                inner = kubectl("create", "token", "default", "--duration=10m")
            outer = own.sandbox.kubectl("create", "token", "default", "--duration=10m")
            users = ("system:serviceaccount:default:default", f"host:system:serviceaccount:{own.sandbox.name}:default")
            # The host knows its token's user, whom only the allow list keeps out.
            refusals = ("You must be logged in", "Forbidden.*not allowed in")
            for token, user, refusal in zip((inner, outer), users, refusals, strict=True):
                self.assertEqual(self.whoami(own, token.strip()), user)
                with self.connect(other, token.strip()) as kubectl, self.assertRaisesRegex(CommandError, refusal):
                    kubectl("get", "--raw", "/api")

    @needs_cli
    def test_a_paused_vcluster_says_so_and_comes_back(self) -> None:
        sandbox, vcluster = self.blue
        vcluster.cli("pause", VCLUSTER, "--driver=helm")
        try:
            self.gateway.await_state(sandbox, "Paused")
            with self.connect(self.blue) as kubectl, self.assertRaisesRegex(CommandError, "ServiceUnavailable.*paused"):
                kubectl("get", "--raw", "/api")
            wait_for("Event", lambda: "paused" in sandbox.kubectl("events", f"--for=service/{VCLUSTER}"))
            self.assertEqual(self.whoami(self.green), ADMIN)
        finally:
            vcluster.cli("resume", VCLUSTER, "--driver=helm")
            vcluster.await_ready()
        self.gateway.await_state(sandbox, "Ready")
        self.assertEqual(self.whoami(self.blue), ADMIN)

    @needs_cli
    def test_the_gateway_follows_a_new_ca(self) -> None:
        vcluster = self.blue.vcluster
        old = vcluster.secret(f"vc-{VCLUSTER}", "certificate-authority")
        vcluster.cli("certs", "rotate-ca", VCLUSTER)
        vcluster.await_ready()
        wait_for("new CA", lambda: vcluster.secret(f"vc-{VCLUSTER}", "certificate-authority") != old)
        self.assertEqual(wait_for("request under the new CA", lambda: self.whoami(self.blue)), ADMIN)
