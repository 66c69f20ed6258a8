"""The proxy in vcluster's pod, where plain reads go around vcluster's own proxy, as in docs/vcluster.md."""

import contextlib
import http.client
import json
import ssl
from dataclasses import dataclass
from typing import ClassVar

from suite import plain_reads, streams
from suite.kubectl import Kubectl, Object
from suite.manifests import kubectl_container, manifest, pod
from suite.plain_reads import CONTAINER, MAPS, VCLUSTER_PORT, VESTIBULE_PORT
from suite.process import PATIENCE, wait_for
from suite.release import VCLUSTER
from suite.vcluster import VCluster, VClusterCase, needs_cli

WIDGETS = "/apis/suite.example/v1/namespaces/default/widgets"
PROTOBUF = {"Accept": "application/vnd.kubernetes.protobuf"}
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str | None
    body: bytes


def create_widget(virtual: Kubectl) -> None:
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": "suite.example", "scope": "Namespaced", "names": names, "versions": [version]}
    virtual.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.suite.example", spec=spec))
    widget = json.dumps(manifest("suite.example/v1", "Widget", "small"))
    wait_for("widget", lambda: virtual("create", "--filename=-", stdin=widget))
    virtual("create", "role", "widgets", "--verb=get,list,watch", "--resource=widgets.suite.example")
    virtual("create", "rolebinding", "widgets", "--role=widgets", "--serviceaccount=default:default")


class PlainReads(VClusterCase):
    token: ClassVar[str]

    @classmethod
    def prepare(cls) -> None:
        """With the recipe from the start, when the Secret that the proxy needs is not there yet."""
        cls.vcluster = VCluster(cls.host)
        cls.sandbox.cleanups.callback(cls.vcluster.uninstall)
        cls.vcluster.install(cls.values, plain_reads.recipe())
        with cls.vcluster.connect() as virtual:
            create_widget(virtual)
            virtual("create", "deployment", "none", "--image=none", "--replicas=0")
        cls.token = plain_reads.create_reader(cls.vcluster)

    def setUp(self) -> None:
        self.ports = {
            port: self.enterContext(self.host.port_forward(f"pod/{self.vcluster.pod()['metadata']['name']}", port))
            for port in (VCLUSTER_PORT, VESTIBULE_PORT)
        }
        self.tls = ssl.create_default_context(cadata=plain_reads.server_ca(self.vcluster))
        # vcluster's certificates lack extensions that Python 3.13 demands.
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def get(self, port: int, path: str, headers: Object) -> tuple[Reply, bool]:
        """The reply, of a watch its first event, and whether it came through vcluster's proxy."""
        connection = http.client.HTTPSConnection("localhost", self.ports[port], timeout=PATIENCE, context=self.tls)
        with contextlib.closing(connection):
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}", **headers})
            response = connection.getresponse()
            body = response.readline() if "watch" in path else response.read()
        # vcluster's proxy adds this header to the API server's.
        is_doubled = len(response.headers.get_all("Cache-Control", [])) > 1
        return Reply(response.status, response.headers["Content-Type"], body), is_doubled

    def compare(self, path: str, headers: Object, status: int) -> tuple[bool, bool]:
        """Returns for each way, without and with vestibule, whether vcluster's proxy passed the request on."""
        # A list names the store's latest revision, which anything may advance between two requests.
        for _ in range(10):
            (theirs, relayed), (ours, still_relayed) = (self.get(port, path, headers) for port in self.ports)
            if ours == theirs:
                break
        self.assertEqual(ours, theirs)
        self.assertEqual(ours.status, status)
        return relayed, still_relayed

    def test_plain_reads_go_around_and_get_the_same_reply(self) -> None:
        cases: list[tuple[str, Object, int]] = [
            (path, {}, 200)
            for collection, name in (
                (MAPS, "small"),
                ("/apis/apps/v1/namespaces/default/deployments", "none"),
                (WIDGETS, "small"),
            )
            for path in (f"{collection}/{name}", collection, f"{collection}?watch=1&fieldSelector=metadata.name={name}")
        ]
        cases += [(MAPS, PROTOBUF, 200), (MAPS, TABLE, 200), (f"{MAPS}?limit=1", {}, 200)]
        cases += [(f"{MAPS}/missing", {}, 404), ("/api/v1/secrets", {}, 403)]
        for path, headers, status in cases:
            with self.subTest(path=path, headers=headers):
                self.assertEqual(self.compare(path, headers, status), (True, False))

    def test_other_reads_do_not_and_get_the_same_reply(self) -> None:
        for path, status in (
            ("/apis/apps/v1", 200),
            ("/apis/apps/v1/namespaces/default/deployments/none/scale", 200),
            ("/apis/metrics.k8s.io/v1beta1/nodes", 403),
            (f"{MAPS}/sm%61ll", 200),
        ):
            with self.subTest(path=path):
                self.assertEqual(self.compare(path, {}, status), (True, True))

    def test_the_fake_kubelet_still_refuses_to_serve_the_api(self) -> None:
        with self.vcluster.connect() as virtual:
            node = wait_for("node", lambda: virtual.get("nodes")["items"])[0]
        hosts = [each["address"] for each in node["status"]["addresses"]]
        self.assertEqual(len(hosts), 2, "a name and a ClusterIP")
        for host in hosts:
            with self.subTest(host=host):
                self.compare(MAPS, {"Host": f"{host}:10250"}, 403)

    def test_a_pod_reaches_the_proxy_by_the_service(self) -> None:
        with self.vcluster.connect() as virtual:
            virtual.apply(pod("tenant", kubectl_container()))
            virtual.wait("condition=Ready", "pod/tenant")
            self.assertIn('"small"', virtual("exec", "tenant", "--", "kubectl", "get", "--raw", f"{MAPS}/small"))
        (endpoints,) = self.host.get("endpointslices", f"--selector=kubernetes.io/service-name={VCLUSTER}")["items"]
        self.assertIn({"name": "https", "port": VESTIBULE_PORT, "protocol": "TCP"}, endpoints["ports"])

    def test_exec_logs_cp_port_forward_and_watch(self) -> None:
        with self.vcluster.connect(VESTIBULE_PORT) as virtual:
            streams.start_pod(virtual)
            streams.check_all(virtual)

    def test_doctor_finds_nothing(self) -> None:
        self.host("exec", self.vcluster.pod()["metadata"]["name"], "-c", CONTAINER, "--", "vestibule", "doctor")

    @needs_cli
    def test_reads_go_around_after_certs_rotate(self) -> None:
        self.vcluster.cli("certs", "rotate", VCLUSTER)
        self.vcluster.await_ready()
        self.setUp()
        wait_for("direct read", lambda: self.compare(f"{MAPS}/small", {}, 200) == (True, False))
