"""What reads cost a vcluster without the proxy, with the proxy in front, and with the plain reads of docs/vcluster.md.

It prints its figures and asserts none, since they depend on the machine.
"""

import contextlib
import http.client
import resource
import statistics
import sys
import time
import unittest
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from suite import meter, plain_reads
from suite.kubectl import Kubectl
from suite.meter import Meter
from suite.options import options
from suite.plain_reads import CONTAINER, MAPS, VCLUSTER_PORT, VESTIBULE_PORT
from suite.process import PATIENCE, background, wait_for
from suite.release import VCLUSTER
from suite.vcluster import PODS, VClusterCase

WATCHES = 1000
CLIENTS, GETS_PER_CLIENT, ROUNDS = 4, 750, 3
SETTLING_SECONDS, IDLE_SECONDS = 20, 10

ALONE, IN_FRONT, PLAIN_READS = "no vestibule", "in front", "plain reads"
CPU = f"CPU for one small GET, in µs (median of {ROUNDS})"
CPU_TARGETS = {IN_FRONT: 1.1, PLAIN_READS: 0.47}

Figures = Mapping[str, float]


@contextlib.contextmanager
def http2_client(reader: Kubectl) -> Iterator[int]:
    """A local port from which `kubectl proxy` sends requests on as every Go client does, over shared connections."""
    with background(*reader.command("proxy", "--address=127.0.0.1", "--port=0")) as proxy:
        yield int(proxy.line().rpartition(":")[2])


def connection(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def get(client: http.client.HTTPConnection, path: str) -> http.client.HTTPResponse:
    client.request("GET", path)
    response = client.getresponse()
    assert response.status == 200, response.read()
    return response


def memory_with_watches(port: int, meters: list[Meter]) -> Figures:
    with contextlib.ExitStack() as stack:
        for _ in range(WATCHES):
            watch = get(stack.enter_context(connection(port)), f"{MAPS}?watch=1&fieldSelector=metadata.name=small")
            assert b"ADDED" in stack.enter_context(watch).readline()
        time.sleep(IDLE_SECONDS)
        return mebibytes(meters)


def mebibytes(meters: list[Meter]) -> Figures:
    return {program: resident / 1024 for program, resident in meter.memory(meters).items()}


def send_gets(port: int) -> None:
    def send(_: int) -> None:
        with connection(port) as client:
            for _ in range(GETS_PER_CLIENT):
                get(client, f"{MAPS}/small").read()

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, range(CLIENTS)))


def cpu_per_get(port: int, meters: list[Meter]) -> Figures:
    """Less what each program uses in as long a time without requests."""
    start, before = time.monotonic(), meter.cpu(meters)
    time.sleep(IDLE_SECONDS)
    middle, rested = time.monotonic(), meter.cpu(meters)
    send_gets(port)
    end, after = time.monotonic(), meter.cpu(meters)
    idle = {program: (rested[program] - before[program]) * (end - middle) / (middle - start) for program in after}
    return {each: (after[each] - rested[each] - idle[each]) / (CLIENTS * GETS_PER_CLIENT) for each in after}


def report(title: str, ways: Mapping[str, list[Figures]]) -> None:
    lines = [f"\n{title}"]
    alone = statistics.median(sum(each.values()) for each in ways[ALONE])
    for way, rounds in ways.items():
        sums = [sum(each.values()) for each in rounds]
        total = statistics.median(sums)
        target = f", target {CPU_TARGETS[way]}" if title == CPU and way in CPU_TARGETS else ""
        parts = ", ".join(f"{name} {statistics.median(each[name] for each in rounds):.0f}" for name in rounds[0])
        spread = f"; rounds from {min(sums):.0f} to {max(sums):.0f}" if len(rounds) > 1 else ""
        lines.append(f"  {way:<13}{total:6.0f}  ratio {total / alone:.2f}{target}  ({parts}{spread})")
    print(*lines, sep="\n", file=sys.stderr)


@unittest.skipUnless(options().slow, "it needs --slow")
class ReadCost(VClusterCase):
    def test_cpu_of_a_small_get_and_memory_of_open_watches(self) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * WATCHES), most_files))
        token = plain_reads.create_reader(self.vcluster)
        # Each way gets processes that have just started, on a store that has been filled.
        self.restart()
        ways = {ALONE: self.measure(VCLUSTER_PORT, token, "syncer")}
        for way in (IN_FRONT, PLAIN_READS):
            self.vcluster.upgrade(plain_reads.recipe(read_upstream=way == PLAIN_READS))
            self.restart()
            ways[way] = self.measure(VESTIBULE_PORT, token, "syncer", CONTAINER)
        for title in ways[ALONE]:
            report(title, {way: figures[title] for way, figures in ways.items()})
        log = self.host("logs", self.vcluster.pod()["metadata"]["name"], f"--container={CONTAINER}")
        self.assertNotIn("the read upstream fails", log)

    def stores(self) -> list[str]:
        """The pods of a separate etcd. Any other store runs in the syncer's container."""
        return [each["metadata"]["name"] for each in self.host.pods(f"app=vcluster-etcd,release={VCLUSTER}")]

    def restart(self) -> None:
        for store in self.stores():
            self.host("delete", "pod", store)
            self.host.wait("create", f"pod/{store}")
            self.host.wait("condition=Ready", f"pod/{store}")
        self.host("delete", "pod", self.vcluster.pod()["metadata"]["name"])
        wait_for("new pod", lambda: self.host.pods(PODS))
        self.vcluster.await_ready()

    def measure(self, pod_port: int, token: str, *containers: str) -> dict[str, list[Figures]]:
        meters = [Meter(self.host, self.vcluster.pod()["metadata"]["name"], name) for name in containers]
        meters += [Meter(self.host, name, "etcd") for name in self.stores()]
        with plain_reads.connect(self.host, pod_port, token) as reader, http2_client(reader) as port:
            time.sleep(SETTLING_SECONDS)
            idle, watching = mebibytes(meters), memory_with_watches(port, meters)
            # This warms up, and outlasts the closing of the watches.
            send_gets(port)
            return {
                CPU: [cpu_per_get(port, meters) for _ in range(ROUNDS)],
                "Resident memory when idle, in MiB": [idle],
                f"Resident memory with {WATCHES} open watches, in MiB": [watching],
            }
