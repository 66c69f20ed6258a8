"""Traefik as the gateway and the ingress controller of one namespace."""

import json

from . import pki
from .kubectl import Object
from .manifests import container, manifest, pod, rule, secret
from .options import REPOSITORY, options
from .sandbox import Sandbox

GATEWAY_API = "gateway.networking.k8s.io"
OWN_API = "traefik.io"
# The one host name that resolves to a forwarded port, and so can be in both SNI and Host.
HOST = "localhost"
PORTS = {"passthrough": 9443, "terminate": 9444, "ingress": 9445, "own": 9446}
READ = "get list watch"
RIGHTS = (
    rule("", "namespaces services secrets configmaps pods", READ),
    rule("discovery.k8s.io", "endpointslices", READ),
    rule("networking.k8s.io", "ingresses ingressclasses", READ),
    rule(GATEWAY_API, "*", f"{READ} update"),
    rule(OWN_API, "*", READ),
)


class Traefik:
    """Its Gateway is `edge`, its classes have the sandbox's name, and it terminates TLS with the Secret `edge`."""

    def __init__(self, sandbox: Sandbox, *, gateway: bool, own_kinds: bool = False) -> None:
        self.ca = pki.authority("edge")
        pair = pki.issue(self.ca, HOST)
        tls = secret("edge", {"tls.crt": pair.cert.read_text(), "tls.key": pair.key.read_text()})
        sandbox.kubectl.apply(tls | {"type": "kubernetes.io/tls"})
        sandbox.grant("traefik", *RIGHTS)

        flags = ["--global.checknewversion=false", "--ping", "--entrypoints.traefik.address=:8080"]
        flags += [f"--entrypoints.{name}.address=:{port}" for name, port in PORTS.items()]
        flags += _ingress_class(sandbox) + (_gateway(sandbox) if gateway else [])
        if own_kinds:
            prefix = "--providers.kubernetescrd"
            flags += [f"{prefix}.namespaces={sandbox.name}", f"{prefix}.disableclusterscoperesources=true"]
        probe = {"httpGet": {"path": "/ping", "port": 8080}, "periodSeconds": 1}
        traefik = container("traefik", str(options().traefik_image), ["traefik", *flags], readinessProbe=probe)
        sandbox.kubectl.apply(pod("traefik", traefik, serviceAccountName="traefik"))
        sandbox.kubectl.wait("condition=Ready", "pod/traefik")


def start_with_files(sandbox: Sandbox, upstream_ca: pki.Pair) -> None:
    """Starts the pod `files`, a Traefik with the configuration in deploy/ingress and the Secret `edge`."""
    changes = {
        '":6443"': f'":{PORTS["passthrough"]}"',
        '":443"': f'":{PORTS["terminate"]}"',
        "127.0.0.1:8443": f"vestibule.{sandbox.name}.svc:443",
    }
    files = {"vestibule-ca.crt": upstream_ca.cert.read_text()}
    for name in ("traefik.yaml", "traefik-routes.yaml"):
        files[name] = (REPOSITORY / "deploy/ingress" / name).read_text()
        for documented, actual in changes.items():
            files[name] = files[name].replace(documented, actual)
    sources = [{"configMap": {"name": "files"}}, {"secret": {"name": "edge"}}]
    command, mount = ["traefik", "--configfile=/etc/ingress/traefik.yaml"], {"name": "etc", "mountPath": "/etc/ingress"}
    traefik = container("traefik", str(options().traefik_image), command, volumeMounts=[mount])
    sandbox.kubectl.apply(
        manifest("v1", "ConfigMap", "files", data=files),
        pod("files", traefik, volumes=[{"name": "etc", "projected": {"sources": sources}}]),
    )
    sandbox.kubectl.wait("condition=Ready", "pod/files")


def has_gateway_api(sandbox: Sandbox) -> bool:
    """Whether the cluster serves the routes in the version that Traefik watches."""
    if f"{GATEWAY_API}/v1" not in sandbox.kubectl("api-versions").split():
        return False
    served = json.loads(sandbox.kubectl("get", "--raw", f"/apis/{GATEWAY_API}/v1"))["resources"]
    return {"TLSRoute", "HTTPRoute", "BackendTLSPolicy"} <= {resource["kind"] for resource in served}


def has_own_kinds(sandbox: Sandbox) -> bool:
    """Whether the cluster serves Traefik's own kinds, such as IngressRouteTCP."""
    return f"{OWN_API}/v1alpha1" in sandbox.kubectl("api-versions").split()


def _ingress_class(sandbox: Sandbox) -> list[str]:
    """Returns the flags of the provider that reads ingress-nginx's annotations."""
    controller = f"example.com/{sandbox.name}"
    sandbox.apply_cluster_wide(
        manifest("networking.k8s.io/v1", "IngressClass", sandbox.name, spec={"controller": controller})
    )
    settings = {
        "watchnamespace": sandbox.name,
        "ingressclass": sandbox.name,
        "controllerclass": controller,
        "httpsentrypoint": "ingress",
    }
    return [f"--providers.kubernetesingressnginx.{name}={value}" for name, value in settings.items()]


def _gateway(sandbox: Sandbox) -> list[str]:
    """Returns the flags of the Gateway API's provider."""

    def listener(name: str, protocol: str, tls: Object) -> Object:
        return {"name": name, "port": PORTS[name], "protocol": protocol, "tls": tls}

    listeners = [
        listener("passthrough", "TLS", {"mode": "Passthrough"}),
        listener("terminate", "HTTPS", {"mode": "Terminate", "certificateRefs": [{"name": "edge"}]})
        | {"hostname": HOST},
    ]
    version, controller = f"{GATEWAY_API}/v1", {"controllerName": "traefik.io/gateway-controller"}
    sandbox.apply_cluster_wide(manifest(version, "GatewayClass", sandbox.name, spec=controller))
    spec = {"gatewayClassName": sandbox.name, "listeners": listeners}
    sandbox.kubectl.apply(manifest(version, "Gateway", "edge", spec=spec))
    # The label keeps this Traefik from writing to the status of another one's GatewayClass.
    selector = ",".join(f"{name}={value}" for name, value in sandbox.labels.items())
    prefix = "--providers.kubernetesgateway"
    return [f"{prefix}.namespaces={sandbox.name}", f"{prefix}.labelselector={selector}"]
