"""The proxy as a sidecar of vcluster's syncer, as in docs/vcluster.md."""

import json
import re
import secrets

from suite import streams
from suite.kubectl import Kubectl
from suite.manifests import kubectl_container, manifest, pod
from suite.options import options
from suite.process import scratch_file, wait_for
from suite.release import VCLUSTER
from suite.vcluster import RECIPES, VClusterCase, needs_cli


def create_pod_that_never_preempts(virtual: Kubectl, name: str) -> None:
    """The syncer drops the class but keeps its policy, which the host refuses."""
    virtual.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "patient", value=1, preemptionPolicy="Never"))
    patient = json.dumps(pod(name, kubectl_container(), priorityClassName="patient"))
    # Admission may not know the class yet.
    wait_for("pod", lambda: virtual("create", "--filename=-", stdin=patient))


class Syncer(VClusterCase):
    @classmethod
    def prepare(cls) -> None:
        super().prepare()
        with cls.vcluster.connect() as virtual:
            create_pod_that_never_preempts(virtual, "refused")
            wait_for("refusal", lambda: "PreemptionPolicy" in virtual("events", "--for=pod/refused"))
        recipe = re.sub(r"(?m)^( +image:) .*", rf"\1 {options().image}", (RECIPES / "syncer-sidecar.yaml").read_text())
        cls.vcluster.upgrade("--values", scratch_file(recipe))

    def assert_repairs(self) -> None:
        self.vcluster.await_ready()
        before = self.repairs()
        with self.vcluster.connect() as virtual:
            name = f"patient-{secrets.token_hex(2)}"
            create_pod_that_never_preempts(virtual, name)
            virtual.wait("condition=Ready", f"pod/{name}")
            virtual("delete", f"pod/{name}", "--wait=false")
        self.assertGreater(self.repairs(), before)

    def repairs(self) -> int:
        log = self.host("logs", self.vcluster.pod()["metadata"]["name"], "--container=vestibule")
        return log.count("retried a pod create")

    def test_a_pod_that_the_host_refused_runs(self) -> None:
        self.assertEqual([each["restartCount"] for each in self.vcluster.pod()["status"]["containerStatuses"]], [0, 0])
        with self.vcluster.connect() as virtual:
            virtual.wait("condition=Ready", "pod/refused")
        self.assert_repairs()

    def test_exec_logs_cp_port_forward_and_watch(self) -> None:
        with self.vcluster.connect() as virtual:
            streams.start_pod(virtual)
            streams.check_all(virtual)

    @needs_cli
    def test_certs_rotate(self) -> None:
        self.require_volume()
        old = self.vcluster.secret(f"{VCLUSTER}-certs", "apiserver.crt")
        self.vcluster.cli("certs", "rotate", VCLUSTER)
        self.assertNotEqual(self.vcluster.secret(f"{VCLUSTER}-certs", "apiserver.crt"), old)
        self.assert_repairs()

    @needs_cli
    def test_restore(self) -> None:
        self.require_volume()
        snapshot = "container:///data/suite.tar.gz"
        with self.vcluster.connect() as virtual:
            virtual("create", "configmap", "saved")
            self.vcluster.cli("snapshot", "create", VCLUSTER, snapshot)
            wait_for("snapshot", self.snapshot_is_complete)
            virtual("delete", "configmap", "saved")
        self.vcluster.cli("restore", VCLUSTER, snapshot)
        self.assert_repairs()
        with self.vcluster.connect() as virtual:
            self.assertEqual(virtual("get", "configmap/saved", "--output=name"), "configmap/saved\n")

    def snapshot_is_complete(self) -> bool:
        requests = self.host(
            "get", "configmaps", "--selector=vcluster.loft.sh/snapshot-request", "-o=jsonpath={..data}"
        )
        return "Completed" in requests

    def require_volume(self) -> None:
        if not any("persistentVolumeClaim" in volume for volume in self.vcluster.pod()["spec"]["volumes"]):
            self.skipTest("it needs a vcluster with a persistent volume")
