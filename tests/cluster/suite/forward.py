"""A local port that leads into a pod.

`kubectl port-forward` ends with all its connections when the pod resets one of them, as a TLS server may after an
exec. So each connection gets a port-forward of its own.
"""

import contextlib
import re
import socket
import socketserver
import threading
from collections.abc import Iterator, Sequence

from .process import Background, CommandError, Word, background


def _local_port(forward: Background) -> int:
    found = re.match(r"Forwarding from 127\.0\.0\.1:(\d+)", forward.line())
    assert found
    return int(found[1])


@contextlib.contextmanager
def relay(port_forward: Sequence[Word], *, as_proxy: bool = False) -> Iterator[int]:
    """Yields the port, whose connections each go through a run of this command.

    As an HTTP proxy it leads there too, whichever host the client asks for.
    """
    clients: list[socket.socket] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            clients.append(self.request)
            # The client reports the closed connection.
            with (
                contextlib.suppress(CommandError),
                background(*port_forward) as forward,
                socket.create_connection(("127.0.0.1", _local_port(forward))) as pod,
            ):
                if as_proxy:
                    _accept_connect(self.request)
                replies = threading.Thread(target=_copy, args=[pod, self.request])
                replies.start()
                _copy(self.request, pod)
                replies.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            for client in clients:
                _shut_down(client)


def _accept_connect(client: socket.socket) -> None:
    # The client sends nothing more until it has the answer, so the buffer takes none of its handshake.
    with contextlib.suppress(OSError), client.makefile("rb") as head:
        while head.readline().strip():
            pass
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    _shut_down(target)


def _shut_down(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
