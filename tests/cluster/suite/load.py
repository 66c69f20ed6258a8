"""Steady reads and writes through the proxy's Service.

A port-forward sticks to one pod, so the clients of the Service are two `kubectl proxy` inside the cluster, one for each
version of HTTP. They pass each failure on, where kubectl itself would retry.
"""

import contextlib
import http.client
import itertools
import json
import threading
from collections.abc import Iterator
from pathlib import Path

from .kubectl import Kubectl
from .manifests import kubectl_container, pod, secret
from .process import PATIENCE

PORTS = {"http2": 8001, "http1": 8002}
CLIENTS_PER_PORT = 2
LABEL = "load"


class Client(threading.Thread):
    """Creates a ConfigMap and reads it back, again and again."""

    def __init__(self, name: str, port: int, namespace: str, stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self.created: list[str] = []
        self.failures: list[str] = []
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self._path, self._stop_event = f"/api/v1/namespaces/{namespace}/configmaps", stop

    def run(self) -> None:
        with contextlib.closing(self._connection):
            for count in itertools.count():
                if self._stop_event.wait(0.05):
                    return
                name = f"{self.name}-{count}"
                body = json.dumps({"metadata": {"name": name, "labels": {"app": LABEL}}})
                if self._call("POST", self._path, body, 201):
                    self.created.append(name)
                    self._call("GET", f"{self._path}/{name}", None, 200)

    def _call(self, method: str, path: str, body: str | None, expected: int) -> bool:
        try:
            self._connection.request(method, path, body, {"Content-Type": "application/json"})
            reply = self._connection.getresponse()
            status, text = reply.status, reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            status, text = 0, repr(error)
        if status != expected:
            self.failures.append(f"{self.name}: {method} {path}: {status} {text}")
        return status == expected


@contextlib.contextmanager
def load(host: Kubectl, kubeconfig: Path) -> Iterator[list[Client]]:
    relays = [
        kubectl_container(
            *("proxy", f"--port={port}", "--kubeconfig=/load/config"),
            name=name,
            env=[{"name": "DISABLE_HTTP2", "value": "true"}] if name == "http1" else [],
            volumeMounts=[{"name": "load", "mountPath": "/load"}],
        )
        for name, port in PORTS.items()
    ]
    volume = {"name": "load", "secret": {"secretName": "load"}}
    host.apply(secret("load", {"config": kubeconfig.read_text()}), pod("load", *relays, volumes=[volume]))
    host.wait("condition=Ready", "pod/load")
    stop, clients = threading.Event(), []
    with contextlib.ExitStack() as stack:
        for name, port in PORTS.items():
            host.await_log("pod/load", name, "Starting to serve")
            local = stack.enter_context(host.port_forward("pod/load", port))
            clients += [Client(f"{name}-{index}", local, host.namespace, stop) for index in range(CLIENTS_PER_PORT)]
        for client in clients:
            client.start()
            stack.callback(client.join)
        stack.callback(stop.set)
        yield clients
