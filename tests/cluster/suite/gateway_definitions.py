"""The Gateway API's kinds and Traefik's own, for a cluster that can't fetch the real definitions.

They validate nothing. They have only the defaults that Traefik relies on.
"""

from .kubectl import Object

GROUP = "gateway.networking.k8s.io"


def _object(**properties: Object) -> Object:
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}


def _list(**properties: Object) -> Object:
    return {"type": "array", "items": _object(**properties)}


def _text(default: str) -> Object:
    return {"type": "string", "default": default}


def _definition(kind: str, plural: str, api: str = f"{GROUP}/v1", scope: str = "Namespaced", **spec: Object) -> Object:
    group, version = api.split("/")
    schema = {"openAPIV3Schema": _object(spec=_object(**spec))}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]},
    }


_PARENTS = _list(group=_text(GROUP), kind=_text("Gateway"))
_BACKENDS = _list(group=_text(""), kind=_text("Service"), weight={"type": "integer", "default": 1})
_ANY_PATH = _list() | {"default": [{"path": {"type": "PathPrefix", "value": "/"}}]}
_LISTENERS = _list(
    allowedRoutes=_object() | {"default": {"namespaces": {"from": "Same"}}},
    tls=_object(certificateRefs=_list(group=_text(""), kind=_text("Secret"))),
)
_TRAEFIK_KINDS = (
    "IngressRoute",
    "IngressRouteTCP",
    "IngressRouteUDP",
    "Middleware",
    "MiddlewareTCP",
    "TLSOption",
    "TLSStore",
    "ServersTransport",
    "ServersTransportTCP",
    "TraefikService",
)

DEFINITIONS = {
    "apiVersion": "v1",
    "kind": "List",
    "items": [
        _definition("GatewayClass", "gatewayclasses", scope="Cluster"),
        _definition("Gateway", "gateways", listeners=_LISTENERS),
        _definition(
            "HTTPRoute", "httproutes", parentRefs=_PARENTS, rules=_list(backendRefs=_BACKENDS, matches=_ANY_PATH)
        ),
        _definition("TLSRoute", "tlsroutes", parentRefs=_PARENTS, rules=_list(backendRefs=_BACKENDS)),
        _definition("GRPCRoute", "grpcroutes"),
        _definition("BackendTLSPolicy", "backendtlspolicies"),
        _definition("ReferenceGrant", "referencegrants", f"{GROUP}/v1beta1"),
        *(_definition(kind, f"{kind.lower()}s", "traefik.io/v1alpha1") for kind in _TRAEFIK_KINDS),
    ],
}
