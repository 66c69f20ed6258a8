"""Builders of the objects that the cases apply. Every pod meets the restricted Pod Security Standard."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from .kubectl import Object
from .options import options

RBAC = "rbac.authorization.k8s.io"
ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


def manifest(api_version: str, kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def secret(name: str, data: Mapping[str, str]) -> Object:
    return manifest("v1", "Secret", name, data={key: encode(value) for key, value in data.items()})


def kubeconfig(server: str, ca: str, user: Object) -> str:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "suite",
        "clusters": [{"name": "suite", "cluster": {"server": server, "certificate-authority-data": encode(ca)}}],
        "users": [{"name": "suite", "user": user}],
        "contexts": [{"name": "suite", "context": {"cluster": "suite", "user": "suite"}}],
    }
    return json.dumps(config)


def rule(group: str, resources: str, verbs: str) -> Object:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def binding(kind: str, name: str, cluster_role: str, *subjects: Object) -> Object:
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": cluster_role}
    return manifest(f"{RBAC}/v1", kind, name, roleRef=role, subjects=subjects)


def account(namespace: str, name: str) -> Object:
    """A service account, as the subject of a binding."""
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def container(name: str, image: str, command: Sequence[str], **fields: Any) -> Object:
    restricted = {
        "runAsNonRoot": True,
        "runAsUser": 65532,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    policy = {"imagePullPolicy": "IfNotPresent", "securityContext": restricted}
    return {"name": name, "image": image, "command": command, **policy, **fields}


def kubectl_container(*args: str, name: str = "kubectl", **fields: Any) -> Object:
    """By default `kubectl proxy`, which runs until it is stopped."""
    return container(name, options().kubectl_image, ["kubectl", *(args or ["proxy"])], **fields)


def template(name: str, *containers: Object, **spec: Any) -> Object:
    spec = {"containers": containers, "terminationGracePeriodSeconds": 1, **spec}
    return {"metadata": {"labels": {"app": name}}, "spec": spec}


def pod(name: str, *containers: Object, **spec: Any) -> Object:
    made = template(name, *containers, **spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **made["metadata"]}, "spec": made["spec"]}


def deployment(name: str, *containers: Object, **spec: Any) -> Object:
    pods = {"selector": {"matchLabels": {"app": name}}, "template": template(name, *containers, **spec)}
    return manifest("apps/v1", "Deployment", name, spec=pods)


def job(name: str, *containers: Object) -> Object:
    pods = template(name, *containers, restartPolicy="Never")
    return manifest("batch/v1", "Job", name, spec={"backoffLimit": 0, "template": pods})
