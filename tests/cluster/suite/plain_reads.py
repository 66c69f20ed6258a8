"""The plain reads of docs/vcluster.md, and a reader who can take either way into the vcluster's pod."""

import contextlib
import re
from collections.abc import Iterator

from .kubectl import Kubectl
from .manifests import kubeconfig
from .options import options
from .process import scratch_file, wait_for
from .release import VCLUSTER
from .vcluster import RECIPES, VCluster

CONTAINER = "vestibule-reads"
VCLUSTER_PORT, VESTIBULE_PORT = 8443, 18443
MAPS = "/api/v1/namespaces/default/configmaps"


def recipe(*, read_upstream: bool = True) -> str:
    """The flag for Helm. Without the read upstream, the proxy only stands in front of vcluster's own."""
    values = re.sub(r"(?m)^( +image:) .*", rf"\1 {options().image}", (RECIPES / "plain-reads.yaml").read_text())
    if not read_upstream:
        values = re.sub(r"(?m)^ +- --read-upstream-url=.*\n", "", values)
    return f"--values={scratch_file(values)}"


def create_reader(vcluster: VCluster) -> str:
    """Returns the token of the default account, which then has the role view, and a ConfigMap called small to read."""
    with vcluster.connect() as virtual:
        virtual("create", "configmap", "small", "--from-literal=key=value")
        virtual("create", "clusterrolebinding", "reader", "--clusterrole=view", "--serviceaccount=default:default")
        wait_for("role", lambda: virtual("get", "configmap/small", "--as=system:serviceaccount:default:default"))
        return virtual("create", "token", "default", "--duration=2h").strip()


def server_ca(vcluster: VCluster) -> str:
    return vcluster.secret(f"{VCLUSTER}-certs", "server-ca.crt")


@contextlib.contextmanager
def connect(host: Kubectl, port: int, token: str) -> Iterator[Kubectl]:
    vcluster = VCluster(host)
    with host.port_forward(f"pod/{vcluster.pod()['metadata']['name']}", port) as local:
        yield Kubectl(scratch_file(kubeconfig(f"https://localhost:{local}", server_ca(vcluster), {"token": token})))
