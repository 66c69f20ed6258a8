"""The chart's Ingress and Gateway API routes, and the files in deploy/ingress, with Traefik (docs/connecting.md)."""

import contextlib
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from suite import streams
from suite.host_upstream import HostUpstream
from suite.kubectl import Kubectl, Object
from suite.manifests import manifest, secret
from suite.options import options
from suite.process import CommandError, wait_for
from suite.sandbox import Case
from suite.traefik import HOST, PORTS, Traefik, has_gateway_api, start_with_files


class EntryPoint(NamedTuple):
    name: str
    pod: str = "pod/traefik"


@unittest.skipUnless(options().traefik_image, "it needs --traefik-image")
class Routes(Case):
    upstream: ClassVar[HostUpstream]
    traefik: ClassVar[Traefik]

    @classmethod
    def prepare(cls) -> None:
        cls.traefik = Traefik(cls.sandbox, gateway=has_gateway_api(cls.sandbox))
        cls.upstream = HostUpstream(cls.sandbox)
        streams.start_pod(cls.host)

    def use_ingress(self, **values: str) -> None:
        route = {"enabled": True, "host": HOST, "className": self.sandbox.name}
        self.upstream.release.upgrade({"ingress": route | values})

    def use_gateway(self, mode: str, **values: Object) -> None:
        if not has_gateway_api(self.sandbox):
            self.skipTest("it needs the definitions of Gateway API 1.5 or later in the cluster")
        route = {"enabled": True, "host": HOST, "mode": mode, "parentRefs": [{"name": "edge", "sectionName": mode}]}
        self.upstream.release.upgrade({"gateway": route | values})

    @contextlib.contextmanager
    def through(self, entry_point: EntryPoint, kubeconfig: Path, user: str, *flags: str) -> Iterator[Kubectl]:
        """A kubectl that enters at Traefik, once the route lets this user in."""
        with self.host.port_forward(entry_point.pod, PORTS[entry_point.name]) as port:
            kubectl = Kubectl(kubeconfig, self.sandbox.name, (f"--server=https://{HOST}:{port}", *flags))
            wait_for("route", lambda: kubectl.whoami() == user)
            yield kubectl

    def check_passthrough(self, entry_point: EntryPoint) -> None:
        with self.through(entry_point, self.upstream.user_kubeconfig(), self.upstream.user) as kubectl:
            streams.check_all(kubectl)

    @contextlib.contextmanager
    def terminated(self, entry_point: EntryPoint) -> Iterator[Kubectl]:
        editor, trust = f"system:serviceaccount:{self.sandbox.name}:editor", self.traefik.ca.cert
        kubeconfig = self.upstream.release.kubeconfig("editor")
        with self.through(entry_point, kubeconfig, editor, f"--certificate-authority={trust}") as kubectl:
            yield kubectl

    def check_termination(self, kubectl: Kubectl) -> None:
        streams.check_all(kubectl)
        # As large as a Helm release can be.
        kubectl.apply(secret("release", {"release": "a" * 1_000_000}))

    def await_refusal(self, kubectl: Kubectl) -> None:
        def is_refused() -> bool:
            try:
                kubectl("get", "--raw", "/version")
            except CommandError as error:
                return "InternalError" in str(error)
            return False

        wait_for("refusal of a proxy with another CA", is_refused)

    def test_an_ingress_with_passthrough(self) -> None:
        self.use_ingress()
        self.check_passthrough(EntryPoint("ingress"))

    def test_an_ingress_with_termination_verifies_the_proxy(self) -> None:
        self.use_ingress(mode="terminate", secretName="edge")
        with self.terminated(EntryPoint("ingress")) as kubectl:
            self.check_termination(kubectl)
            self.use_ingress(mode="terminate", secretName="edge", caBundle=self.traefik.ca.cert.read_text())
            self.await_refusal(kubectl)

    def test_a_tls_route(self) -> None:
        self.use_gateway("passthrough")
        self.check_passthrough(EntryPoint("passthrough"))

    def test_an_http_route_verifies_the_proxy(self) -> None:
        self.use_gateway("terminate")
        with self.terminated(EntryPoint("terminate")) as kubectl:
            self.check_termination(kubectl)
            self.host.apply(manifest("v1", "ConfigMap", "other-ca", data={"ca.crt": self.traefik.ca.cert.read_text()}))
            self.use_gateway("terminate", backendCA={"configMapName": "other-ca"})
            self.await_refusal(kubectl)

    def test_the_configuration_files(self) -> None:
        start_with_files(self.sandbox, self.upstream.ca)
        # The Ingress is only for the notes, which then write a kubeconfig with a token.
        route = {"enabled": True, "host": HOST, "className": self.sandbox.name, "mode": "terminate"}
        # The proxy sees the pod's address or its node's, depending on the cluster's network.
        anyone = ["0.0.0.0/0", "::/0"]
        self.upstream.release.upgrade({"ingress": route | {"secretName": "edge"}, "trustedProxies": anyone})
        self.check_passthrough(EntryPoint("passthrough", "pod/files"))
        with self.terminated(EntryPoint("terminate", "pod/files")) as kubectl:
            self.check_termination(kubectl)
