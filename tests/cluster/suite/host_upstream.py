"""The chart in front of the cluster's own API server, for the cases that need no vcluster.

The suite writes the Secrets and the Service that a vcluster would leave in the namespace. It has none of the cluster's
keys, so the proxy impersonates its callers and serves under a CA of the suite's.
"""

from pathlib import Path

from . import pki
from .manifests import account, binding, encode, kubeconfig, manifest, rule, secret
from .process import scratch_file
from .release import VCLUSTER, Release
from .sandbox import Sandbox

EXTRAS = ("credential-id", "node-name", "node-uid", "pod-name", "pod-uid")
USER_DETAILS = " ".join(["uids", *(f"userextras/authentication.kubernetes.io/{name}" for name in EXTRAS)])
PROXY_RIGHTS = (
    rule("", "pods serviceaccounts", "get list watch"),
    rule("", "users groups serviceaccounts", "impersonate"),
    rule("authentication.k8s.io", USER_DETAILS, "impersonate"),
    rule("authentication.k8s.io", "tokenreviews", "create"),
    rule("authorization.k8s.io", "subjectaccessreviews", "create"),
)


class HostUpstream:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._host = sandbox, sandbox.kubectl
        self.ca = pki.authority("suite")
        # A certificate's user, who may edit this namespace and nothing else. So may the service account `editor`.
        self.user = f"{sandbox.name}-user"
        pair = pki.issue(self.ca, self.user)
        self.credential = {
            "client-certificate-data": encode(pair.cert.read_text()),
            "client-key-data": encode(pair.key.read_text()),
        }
        editors = [{"kind": "User", "name": self.user}, account(sandbox.name, "editor")]
        self._host.apply(
            secret(f"{VCLUSTER}-certs", {"ca.crt": self.ca.cert.read_text(), "ca.key": self.ca.key.read_text()}),
            manifest("v1", "Service", VCLUSTER, spec={"ports": [{"port": 443}]}),
            manifest("v1", "ServiceAccount", "editor"),
            binding("RoleBinding", "editors", "edit", *editors),
        )
        self.use_account("proxy")
        name = "kubernetes.default.svc"
        values = {"vcluster": {"url": f"https://{name}"}, "env": {"VESTIBULE_UPSTREAM_SERVER_NAME": name}}
        self.release = Release(self._host, values | {"identity": "impersonate"})

    def use_account(self, name: str) -> None:
        """Makes a new service account the proxy's own credential."""
        self._sandbox.grant(name, *PROXY_RIGHTS)
        token = self._host("create", "token", name, "--duration=1h").strip()
        # With a vcluster one CA verifies both the upstream and the proxy, and the notes rely on that.
        cas = self._host.get("configmap/kube-root-ca.crt")["data"]["ca.crt"] + self.ca.cert.read_text()
        self._host.apply(
            secret(f"vc-{VCLUSTER}", {"config": kubeconfig("https://localhost:8443", cas, {"token": token})}),
            binding("RoleBinding", name, "edit", account(self._sandbox.name, name)),
        )

    def user_kubeconfig(self) -> Path:
        server = f"https://vestibule.{self._sandbox.name}.svc"
        return scratch_file(kubeconfig(server, self.ca.cert.read_text(), self.credential))
