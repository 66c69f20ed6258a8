"""Workloads that went through `vestibule inject`, as in docs/sidecar.md. kubectl stands for the old controller."""

import json
import unittest

from suite.kubectl import Object
from suite.manifests import (
    ACCOUNT_DIR,
    account,
    binding,
    container,
    deployment,
    job,
    kubectl_container,
    manifest,
    pod,
    secret,
)
from suite.options import options
from suite.process import wait_for
from suite.sandbox import Case


class Sidecar(Case):
    @classmethod
    def prepare(cls) -> None:
        # The suite has only the image, so `inject` runs in a pod, which `serve` keeps alive.
        serve = ["vestibule", "serve", "--identity=passthrough", "--cert-dir=/state/ca"]
        tool = container("tool", str(options().image), serve, volumeMounts=[{"name": "state", "mountPath": "/state"}])
        cls.host.apply(
            pod("tool", tool, volumes=[{"name": "state", "emptyDir": {}}]),
            binding("RoleBinding", "viewers", "view", account(cls.sandbox.name, "default")),
        )
        cls.host.wait("condition=Ready", "pod/tool")

    @property
    def link(self) -> str:
        return f"/api/v1/namespaces/{self.sandbox.name}/configmaps/kube-root-ca.crt"

    def inject(self, manifests: str, *flags: str) -> None:
        """kubectl is no old client, so it gets links only with --self-link=always."""
        inject = ["vestibule", "inject", f"--image={options().image}", *flags, "--", "--self-link=always"]
        self.host("apply", "--filename=-", stdin=self.host("exec", "-i", "tool", "--", *inject, stdin=manifests))

    def inside(self, name: str, *args: str) -> Object:
        """What kubectl gets in the pod of this Deployment, with in-cluster configuration."""
        (running,) = self.host.pods(f"app={name}")
        printed: Object = json.loads(
            self.host("exec", running["metadata"]["name"], "-c", "kubectl", "--", "kubectl", *args)
        )
        return printed

    def link_seen_in(self, name: str) -> object:
        return self.inside(name, "get", "--raw", self.link)["metadata"].get("selfLink")

    def user_in(self, name: str) -> Object:
        user: Object = self.inside(name, "auth", "whoami", "--output=json")["status"]["userInfo"]
        return user

    def start_with_token(self, name: str, token_source: Object) -> None:
        ca = {"configMap": {"name": "kube-root-ca.crt"}}
        volume = {"name": "account", "projected": {"sources": [token_source, ca]}}
        client = kubectl_container(volumeMounts=[{"name": "account", "mountPath": ACCOUNT_DIR}])
        self.inject(json.dumps(deployment(name, client, volumes=[volume])))
        self.host.await_rollout(f"deployment/{name}")

    def assert_never_restarted(self, name: str) -> None:
        (status,) = (running["status"] for running in self.host.pods(f"app={name}"))
        containers = status["initContainerStatuses"] + status["containerStatuses"]
        self.assertEqual([each["restartCount"] for each in containers], [0, 0])

    def test_a_running_deployment_gets_links(self) -> None:
        self.host.apply(deployment("old", kubectl_container()))
        self.host.await_rollout("deployment/old")
        self.assertIsNone(self.link_seen_in("old"))

        self.inject(self.host("get", "deployment/old", "--output=yaml"))
        self.host.await_rollout("deployment/old")
        self.assertEqual(self.link_seen_in("old"), self.link)
        self.assertEqual(self.user_in("old")["username"], f"system:serviceaccount:{self.sandbox.name}:default")
        self.assert_never_restarted("old")
        (running,) = self.host.pods("app=old")
        self.host("exec", running["metadata"]["name"], "-c", "vestibule", "--", "vestibule", "doctor")

    def test_a_classic_sidecar_gives_links(self) -> None:
        self.inject(json.dumps(deployment("classic", kubectl_container())), "--classic")
        self.host.await_rollout("deployment/classic")
        self.assertEqual(self.link_seen_in("classic"), self.link)

    def test_a_job_gets_links_at_once_and_completes(self) -> None:
        self.inject(json.dumps(job("once", kubectl_container("get", "--raw", self.link))))
        status = wait_for("end of the Job", lambda: self.host.get("job/once")["status"].get("conditions"))
        self.assertIn(status[0]["type"], ("SuccessCriteriaMet", "Complete"))
        self.host.wait("condition=Complete", "job/once")
        self.assertEqual(json.loads(self.host("logs", "job/once", "-c", "kubectl"))["metadata"]["selfLink"], self.link)

    def test_a_token_that_the_kubelet_swaps_in_is_used(self) -> None:
        """The token comes from a Secret, which can change at once. The kubelet swaps the files as for its own."""

        def store_token_of(name: str) -> str:
            self.host.apply(manifest("v1", "ServiceAccount", name))
            self.host.apply(secret("token", {"token": self.host("create", "token", name).strip()}))
            return f"system:serviceaccount:{self.sandbox.name}:{name}"

        first = store_token_of("first")
        self.start_with_token("swapped", {"secret": {"name": "token"}})
        self.assertEqual(self.user_in("swapped")["username"], first)
        second = store_token_of("second")
        self.host.sync_volumes("app=swapped")
        wait_for("new token", lambda: self.user_in("swapped")["username"] == second)
        self.assert_never_restarted("swapped")

    @unittest.skipUnless(options().slow, "it takes nine minutes; add --slow")
    def test_a_token_that_the_kubelet_renews_is_used(self) -> None:
        def token_id() -> object:
            return self.user_in("renewed")["extra"]["authentication.kubernetes.io/credential-id"]

        # The shortest life that Kubernetes allows. The kubelet renews a token after four fifths of it.
        self.start_with_token("renewed", {"serviceAccountToken": {"path": "token", "expirationSeconds": 600}})
        first = token_id()
        wait_for("renewed token", lambda: token_id() != first, seconds=900, interval=15)
        self.assertEqual(self.link_seen_in("renewed"), self.link)
        self.assert_never_restarted("renewed")
