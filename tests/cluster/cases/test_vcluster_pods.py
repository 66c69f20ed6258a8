"""A vcluster whose pods go through the proxy, and the way back, as in docs/vcluster.md."""

import json
import re
from typing import ClassVar

from suite.kubectl import Kubectl, Object
from suite.manifests import container, kubectl_container, pod
from suite.options import REPOSITORY, options
from suite.process import run, wait_for
from suite.release import PODS, VCLUSTER, Release
from suite.vcluster import RECIPES, VClusterCase

DOMAIN = "k8s.team-a"
RECIPE = (
    f"--values={RECIPES / 'pods-through-proxy.yaml'}",
    f"--set=controlPlane.service.spec.selector.release={VCLUSTER}",
)
NODE_SERVICES = f"--selector=vcluster.loft.sh/belongs-to={VCLUSTER}"


class Diverted(VClusterCase):
    values: ClassVar[Object] = {"networking": {"advanced": {"clusterDomain": DOMAIN}}}
    release: ClassVar[Release]

    @classmethod
    def prepare(cls) -> None:
        super().prepare()
        cls.release = Release(cls.host, {"env": {"VESTIBULE_SELF_LINK": "always"}})
        cls.vcluster.upgrade(*RECIPE)
        with cls.vcluster.connect() as virtual:
            shell = container("shell", options().busybox_image, ["sleep", "86400"])
            virtual.apply(pod("tenant", kubectl_container(), shell))
            virtual("create", "clusterrolebinding", "t", "--clusterrole=view", "--serviceaccount=default:default")
            virtual.wait("condition=Ready", "pod/tenant")

    def link_seen_by_tenant(self, virtual: Kubectl) -> object:
        printed = virtual(
            "exec", "tenant", "-c", "kubectl", "--", "kubectl", "get", "--raw", "/api/v1/namespaces/default"
        )
        return json.loads(printed)["metadata"].get("selfLink")

    def node_service_endpoints(self) -> set[str]:
        slices = self.host.get("endpointslices", NODE_SERVICES)["items"]
        return {endpoint["addresses"][0] for each in slices for endpoint in each["endpoints"] or []}

    def test_a_pod_gets_links(self) -> None:
        with self.vcluster.connect() as virtual:
            self.assertEqual(self.link_seen_by_tenant(virtual), "/api/v1/namespaces/default")

    def test_coredns_starts_through_the_proxy_under_a_custom_domain(self) -> None:
        with self.vcluster.connect() as virtual:
            system = Kubectl(virtual.kubeconfig, "kube-system", virtual.flags)
            system("rollout", "restart", "deployment/coredns")
            system.await_rollout("deployment/coredns")
            address = virtual("create", "service", "clusterip", "found", "--tcp=80", "-o=jsonpath={.spec.clusterIP}")
            lookup = ["nslookup", "-type=a", f"found.default.svc.{DOMAIN}"]
            wait_for("answer", lambda: address in virtual("exec", "tenant", "-c", "shell", "--", *lookup).split())

    def test_the_service_monitor_can_scrape_each_pod_by_its_address(self) -> None:
        """With the Secret and the paths that vcluster's ServiceMonitor names."""
        mounted = kubectl_container(volumeMounts=[{"name": "vc", "mountPath": "/vc"}])
        self.host.apply(pod("scraper", mounted, volumes=[{"name": "vc", "secret": {"secretName": f"vc-{VCLUSTER}"}}]))
        self.host.wait("condition=Ready", "pod/scraper")
        files = [f"--{key}=/vc/{key}" for key in ("certificate-authority", "client-certificate", "client-key")]
        targets = self.host.pods(PODS)
        self.assertEqual(len(targets), 2)
        for target in targets:
            address = target["status"]["podIP"]
            server = f"--server=https://[{address}]:8443" if ":" in address else f"--server=https://{address}:8443"
            for path in ("/metrics", "/metrics/controller-manager", "/metrics/syncer"):
                self.assertIn(
                    "# TYPE", self.host("exec", "scraper", "--", "kubectl", server, *files, "get", "--raw", path)
                )

    def test_no_port_leads_to_the_admin_port(self) -> None:
        """Only rendered, because the Istio integration needs a licence."""
        istio = "--set=integrations.istio.enabled=true"
        self.assertIn("9090", self.vcluster.render("service.yaml", istio))
        self.assertNotIn("9090", self.vcluster.render("service.yaml", istio, *RECIPE))

    def test_undoing_leaves_nothing_that_points_at_the_proxy(self) -> None:
        """The last case by name, since it removes what the others use."""
        proxies = {each["status"]["podIP"] for each in self.host.pods(PODS)}
        # vcluster makes the Service again as it would for a new node.
        self.host("delete", "services", NODE_SERVICES)
        with self.vcluster.connect() as virtual:
            virtual("annotate", "nodes", "--all", "sync=now")
        wait_for("node's Service that leads to the proxy", lambda: self.node_service_endpoints() == proxies)

        self.vcluster.roll_back()
        self.assertEqual(self.node_service_endpoints(), proxies)
        page = (REPOSITORY / "docs/vcluster.md").read_text()
        (command,) = (block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if "set selector" in block)
        run("sh", "-c", command.replace(f"-n {VCLUSTER}", f"-n {self.sandbox.name}"))
        self.release.uninstall()

        own = {self.vcluster.pod()["status"]["podIP"]}
        wait_for("node's Service that leads to the vcluster", lambda: self.node_service_endpoints() == own)
        with self.vcluster.connect() as virtual:
            self.assertIsNone(self.link_seen_by_tenant(virtual))
