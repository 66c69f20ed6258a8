"""The chart in front of a real vcluster, as in docs/vcluster.md."""

from typing import ClassVar

from suite import streams
from suite.process import wait_for
from suite.release import PODS, VCLUSTER, Release, values_flag
from suite.vcluster import ADMIN, VClusterCase, needs_cli


class InFront(VClusterCase):
    release: ClassVar[Release]

    @classmethod
    def prepare(cls) -> None:
        super().prepare()
        cls.release = Release(cls.host, {})

    def whoami(self) -> str:
        with self.release.connect("default") as kubectl:
            return kubectl.whoami()

    def test_the_notes_lead_to_a_working_kubectl(self) -> None:
        self.assertIn(ADMIN, self.release.follow_notes())
        self.assertNotIn("Warning", self.release.notes)

    def test_doctor_finds_no_fault(self) -> None:
        self.assertIn("grants the proxy all that it uses", self.release.doctor())

    def test_exec_logs_cp_port_forward_and_watch(self) -> None:
        with self.release.connect("default") as kubectl:
            wait_for("default service account", lambda: kubectl.get("serviceaccount/default"))
            streams.start_pod(kubectl)
            streams.check_all(kubectl)

    def test_an_additional_secret_replaces_one_that_export_kubeconfig_changes(self) -> None:
        export = {"serviceAccount": {"name": "viewer", "clusterRole": "view"}, "additionalSecrets": [{"name": "own"}]}
        self.vcluster.upgrade(values_flag({"exportKubeConfig": export}))
        self.addCleanup(self.restore)
        wait_for("token in the Secret", lambda: self.vcluster.secret(f"vc-{VCLUSTER}", "token"))
        self.release.upgrade({})
        self.assertIn("exportKubeConfig.additionalSecrets", self.release.notes)

        self.release.upgrade({"vcluster": {"kubeconfigSecret": "own"}})
        self.assertNotIn("Warning", self.release.notes)
        self.assertEqual(self.whoami(), ADMIN)
        self.release.doctor()

    def restore(self) -> None:
        self.vcluster.roll_back()
        wait_for("Secret without a token", lambda: "token:" not in self.vcluster.secret(f"vc-{VCLUSTER}", "config"))
        self.release.upgrade({})

    @needs_cli
    def test_the_proxy_follows_a_new_ca_without_a_restart(self) -> None:
        def containers() -> list[str]:
            return [pod["status"]["containerStatuses"][0]["containerID"] for pod in self.host.pods(PODS)]

        def ca() -> str:
            return self.vcluster.secret(f"vc-{VCLUSTER}", "certificate-authority")

        running, old = containers(), ca()
        self.vcluster.cli("certs", "rotate-ca", VCLUSTER)
        self.vcluster.await_ready()
        wait_for("new CA", lambda: ca() != old)
        self.host.sync_volumes(PODS)
        self.assertEqual(wait_for("request under the new CA", self.whoami), ADMIN)
        self.assertEqual(containers(), running)
