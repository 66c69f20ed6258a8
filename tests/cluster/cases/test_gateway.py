"""The chart in gateway mode behind Traefik, as in docs/gateway.md. The host stands in for a vcluster."""

import contextlib
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from suite import streams
from suite.gateway import SERVICE_LABELS, Gateway, name_url, path_url
from suite.host_upstream import SETTINGS, StandIn
from suite.kubectl import Kubectl, Object
from suite.manifests import binding, kubeconfig
from suite.options import options
from suite.process import scratch_file, wait_for
from suite.sandbox import Case, Sandbox
from suite.traefik import HOST, PORTS, Traefik, has_gateway_api, has_own_kinds

PATHS = "paths.example.test"


@unittest.skipUnless(options().traefik_image, "it needs --traefik-image")
class BehindTraefik(Case):
    """Each route has an entry point of its own, so that one release can have them all."""

    tenant: ClassVar[Sandbox]
    upstream: ClassVar[StandIn]
    traefik: ClassVar[Traefik]
    gateway: ClassVar[Gateway]
    gateway_api: ClassVar[bool]
    own_kinds: ClassVar[bool]

    @classmethod
    def prepare(cls) -> None:
        cls.gateway_api, cls.own_kinds = has_gateway_api(cls.sandbox), has_own_kinds(cls.sandbox)
        cls.traefik = Traefik(cls.sandbox, gateway=cls.gateway_api, own_kinds=cls.own_kinds)
        cls.tenant = Sandbox(f"{cls.__name__.lower()}-tenant", "restricted")
        cls.addClassCleanup(cls.tenant.remove)
        cls.gateway = Gateway(cls.sandbox, SETTINGS | cls.routes())
        cls.gateway.read_notes_for(cls.tenant)
        # Only now, so that the running gateway has to notice it.
        cls.upstream = StandIn(cls.tenant)
        cls.upstream.publish(SERVICE_LABELS)
        editor = {"kind": "User", "name": cls.host_user("editor")}
        cls.tenant.kubectl.apply(binding("RoleBinding", "host-editors", "edit", editor))
        cls.gateway.await_state(cls.tenant, "Ready")

    @classmethod
    def routes(cls) -> Object:
        raise NotImplementedError

    @classmethod
    def gateway_route(cls, mode: str, host: str) -> Object:
        parents = [{"name": "edge", "sectionName": mode}]
        return {"enabled": cls.gateway_api, "host": host, "mode": mode, "parentRefs": parents}

    @classmethod
    def host_user(cls, account: str) -> str:
        """The stand-in's tokens are the host's, so they get in by the host fallback."""
        return f"host:system:serviceaccount:{cls.tenant.name}:{account}"

    def need_gateway_api(self) -> None:
        if not self.gateway_api:
            self.skipTest("it needs the definitions of Gateway API 1.5 or later in the cluster")

    @contextlib.contextmanager
    def through(self, entry_point: str, config: Path, user: str) -> Iterator[Kubectl]:
        """A kubectl that enters at Traefik, once the route is there. It must get in as this user."""
        with self.gateway.enter_at("pod/traefik", PORTS[entry_point], config, self.tenant.name) as kubectl:
            self.assertEqual(wait_for("route", kubectl.whoami), user)
            yield kubectl

    def by_name(self, entry_point: str) -> contextlib.AbstractContextManager[Kubectl]:
        """With a client certificate, and trust in nothing but the vcluster's own CA."""
        config = kubeconfig(name_url(self.tenant), self.upstream.ca.cert.read_text(), self.upstream.credential)
        return self.through(entry_point, scratch_file(config), self.upstream.user)

    def by_path(self, entry_point: str, host: str, ca: str) -> contextlib.AbstractContextManager[Kubectl]:
        token = self.tenant.kubectl("create", "token", "editor").strip()
        config = kubeconfig(path_url(host, self.tenant), ca, {"token": token})
        return self.through(entry_point, scratch_file(config), self.host_user("editor"))

    def check_passthrough(self, entry_point: str) -> None:
        ca = self.host.get("configmap/vestibule-ca")["data"]["ca.crt"]
        for connection in (self.by_name(entry_point), self.by_path(entry_point, PATHS, ca)):
            with connection as kubectl:
                self.assertEqual(kubectl("get", "serviceaccount/editor", "--output=name"), "serviceaccount/editor\n")


class GatewayForListedNamespaces(BehindTraefik):
    @classmethod
    def routes(cls) -> Object:
        return {
            "discovery": {"namespaces": [cls.tenant.name]},
            "ingress": {"enabled": True, "host": PATHS, "className": cls.sandbox.name},
            "gateway": cls.gateway_route("passthrough", PATHS),
        }

    def test_an_ingress_with_passthrough(self) -> None:
        self.check_passthrough("ingress")

    def test_a_tls_route(self) -> None:
        self.need_gateway_api()
        self.check_passthrough("passthrough")

    def test_the_notes_lead_to_a_working_kubectl_and_a_diagnosis(self) -> None:
        with self.through("ingress", self.gateway.kubeconfig(), self.host_user("proxy")):
            diagnosis = self.gateway.doctor()
            for side in ("upstream", "host"):
                self.assertIn(f"the {side} grants the proxy all that it uses", diagnosis)


class GatewayForAllNamespaces(BehindTraefik):
    @classmethod
    def routes(cls) -> Object:
        own_route = {"enabled": cls.own_kinds, "host": PATHS, "entryPoints": ["own"]}
        return {
            "discovery": {"allNamespaces": True, "traefikRoute": own_route},
            "gateway": cls.gateway_route("terminate", HOST),
        }

    def test_traefiks_own_route(self) -> None:
        if not self.own_kinds:
            self.skipTest("it needs Traefik's definitions in the cluster")
        self.check_passthrough("own")
        streams.start_pod(self.tenant.kubectl)
        with self.by_name("own") as kubectl:
            streams.check_exec(kubectl)
            streams.check_watch(kubectl)

    def test_an_http_route(self) -> None:
        self.need_gateway_api()
        with self.by_path("terminate", HOST, self.traefik.ca.cert.read_text()) as kubectl:
            self.assertEqual(kubectl("get", "serviceaccount/editor", "--output=name"), "serviceaccount/editor\n")
