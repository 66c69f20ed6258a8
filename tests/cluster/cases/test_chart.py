"""The chart's pods, run by a kubelet and used as docs/vcluster.md says."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from suite import load, streams
from suite.host_upstream import HostUpstream
from suite.kubectl import Kubectl, Object
from suite.process import CommandError, wait_for
from suite.release import PODS, VCLUSTER
from suite.sandbox import Case


class Chart(Case):
    upstream: ClassVar[HostUpstream]

    @classmethod
    def prepare(cls) -> None:
        cls.upstream = HostUpstream(cls.sandbox)
        streams.start_pod(cls.host)

    def as_user(self, check: Callable[[Kubectl], None]) -> None:
        with self.upstream.release.connect(self.sandbox.name, self.upstream.user_kubeconfig()) as kubectl:
            check(kubectl)

    def each_replica(self) -> Iterator[tuple[Object, Kubectl]]:
        pods = self.host.pods(PODS)
        self.assertEqual(len(pods), 2)
        for pod in pods:
            with self.host.port_forward(f"pod/{pod['metadata']['name']}", 8443) as port:
                yield pod, Kubectl(self.upstream.user_kubeconfig(), flags=(f"--server=https://127.0.0.1:{port}",))

    def test_the_notes_lead_to_a_working_kubectl(self) -> None:
        self.assertIn(f"system:serviceaccount:{self.sandbox.name}:proxy", self.upstream.release.follow_notes())
        self.assertNotIn("Warning", self.upstream.release.notes)

    def test_doctor_finds_no_fault(self) -> None:
        self.assertIn("grants the proxy all that it uses", self.upstream.release.doctor())

    def test_a_user_has_only_their_own_rights(self) -> None:
        def check(kubectl: Kubectl) -> None:
            self.assertEqual(kubectl.whoami(), self.upstream.user)
            with self.assertRaisesRegex(CommandError, "Forbidden"):
                kubectl("get", "pods", "--all-namespaces")

        self.as_user(check)

    def test_exec(self) -> None:
        self.as_user(streams.check_exec)

    def test_logs(self) -> None:
        self.as_user(streams.check_logs)

    def test_cp(self) -> None:
        self.as_user(streams.check_cp)

    def test_port_forward(self) -> None:
        self.as_user(streams.check_port_forward)

    def test_watch(self) -> None:
        self.as_user(streams.check_watch)

    def test_the_certificate_covers_each_pod_and_the_vclusters_service(self) -> None:
        service = self.host.get(f"service/{VCLUSTER}")["spec"]["clusterIP"]
        for pod, kubectl in self.each_replica():
            for address in (pod["status"]["podIP"], service):
                self.assertEqual(kubectl.with_flags(f"--tls-server-name={address}").whoami(), self.upstream.user)

    def test_the_proxys_token_rotates_without_a_restart(self) -> None:
        def containers() -> list[str]:
            return [pod["status"]["containerStatuses"][0]["containerID"] for pod in self.host.pods(PODS)]

        before = containers()
        self.upstream.use_account("proxy-2")
        # This leaves the old token no rights at once, whereas the API server would remember a deleted account.
        self.host("delete", "clusterrolebinding", f"{self.sandbox.name}-proxy")
        self.host.sync_volumes(PODS)
        for _, kubectl in self.each_replica():
            self.assertEqual(wait_for("request with the new token", kubectl.whoami), self.upstream.user)
        self.assertEqual(containers(), before)

    def test_a_rolling_restart_fails_no_request(self) -> None:
        before = {pod["metadata"]["uid"] for pod in self.host.pods(PODS)}
        with load.load(self.host, self.upstream.user_kubeconfig()) as clients:

            def await_progress() -> None:
                counts = [(client, len(client.created)) for client in clients]
                wait_for("writes", lambda: all(len(c.created) > count + 5 or c.failures for c, count in counts))

            await_progress()
            self.host("rollout", "restart", "deployment/vestibule")
            self.upstream.release.await_rollout()
            await_progress()

        self.assertTrue(before.isdisjoint(pod["metadata"]["uid"] for pod in self.host.pods(PODS)))
        self.assertEqual([failure for client in clients for failure in client.failures], [])
        stored = self.host.get("configmaps", f"--selector=app={load.LABEL}")["items"]
        created = [name for client in clients for name in client.created]
        self.assertCountEqual([item["metadata"]["name"] for item in stored], created)
