"""A gateway in front of a vcluster as an old release leaves it, which then gets a proxy of its own."""

import json
import unittest

from suite import plain_reads
from suite.gateway import SERVICE_LABELS, Gateway, name_url
from suite.manifests import kubeconfig
from suite.options import options
from suite.process import scratch_file, wait_for
from suite.release import VCLUSTER
from suite.sandbox import Case, Sandbox
from suite.vcluster import VCluster

SINCE_0_25 = ("server-ca.crt", "server-ca.key", "client-ca.crt", "client-ca.key")


@unittest.skipUnless(options().vcluster_chart, "it needs --vcluster-chart and --vcluster-image")
class Layouts(Case):
    def test_an_old_vcluster_takes_plain_reads_behind_the_gateway_and_is_scaled_to_zero(self) -> None:
        gateway = Gateway(self.sandbox, {"discovery": {"allNamespaces": True}})
        tenant = Sandbox("old", "baseline")
        self.addCleanup(tenant.remove)
        host, vcluster = tenant.kubectl, VCluster(tenant.kubectl)
        tenant.cleanups.callback(vcluster.uninstall)
        vcluster.install({"controlPlane": {"service": {"labels": SERVICE_LABELS}}})
        token = plain_reads.create_reader(vcluster)
        older = json.dumps({"data": dict.fromkeys(SINCE_0_25)})
        host("patch", f"secret/{VCLUSTER}-certs", "--type=merge", f"--patch={older}")

        vcluster.upgrade(plain_reads.recipe())
        self.assertNotIn("server-ca.crt", host.get(f"secret/{VCLUSTER}-certs")["data"])
        host("label", f"service/{VCLUSTER}", "vcluster.loft.sh/service-")
        authority = vcluster.secret(f"{VCLUSTER}-certs", "ca.crt")
        config = scratch_file(kubeconfig(name_url(tenant), authority, {"token": token}))
        with gateway.enter_at("service/vestibule", "https", config, "default") as kubectl:
            self.assertEqual(wait_for("request", kubectl.whoami), "system:serviceaccount:default:default")
            self.assertEqual(kubectl.get("configmap/small")["data"], {"key": "value"})
        self.assertEqual(gateway.state(tenant), "Ready")

        workload = host("get", "statefulsets,deployments", "--selector=app=vcluster", "--output=name").strip()
        host("scale", workload, "--replicas=0")
        gateway.await_state(tenant, "Paused")
