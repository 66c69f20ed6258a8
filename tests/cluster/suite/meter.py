"""The CPU time and memory of a container's processes, on any node and for an image without a shell."""

from collections import Counter

from .kubectl import Kubectl
from .options import options
from .process import wait_for

# USER_HZ, the unit of /proc/PID/stat.
TICKS_PER_SECOND = 100
# Of a control plane. The controller manager, which no read concerns, is left out.
PROGRAMS = ("vcluster", "kube-apiserver", "etcd", "kine", "vestibule")
SCRIPT = 'for p in /proc/[0-9]*; do echo "$(grep VmRSS $p/status) $(cat $p/stat)"; done'


class Meter:
    """An ephemeral container that shares the target's process namespace, and lasts as long as the pod."""

    def __init__(self, host: Kubectl, pod: str, container: str) -> None:
        self._host, name = host, f"meter-{container}"
        self._exec = ("exec", pod, f"--container={name}", "--", "sh", "-c", SCRIPT)
        flags = [f"--target={container}", f"--container={name}", f"--image={options().busybox_image}"]
        host("debug", pod, *flags, "--profile=baseline", "--", "sleep", "86400")
        wait_for(f"program in {container}", self.read)

    def read(self) -> dict[str, tuple[int, int]]:
        """Each program's microseconds of CPU so far, and its resident KiB."""
        found = {}
        for fields in map(str.split, self._host(*self._exec).splitlines()):
            if len(fields) > 17 and (program := fields[4].strip("()")) in PROGRAMS:
                found[program] = ((int(fields[16]) + int(fields[17])) * 1_000_000 // TICKS_PER_SECOND, int(fields[1]))
        return found


def cpu(meters: list[Meter]) -> Counter[str]:
    return Counter({program: used for meter in meters for program, (used, _) in meter.read().items()})


def memory(meters: list[Meter]) -> Counter[str]:
    return Counter({program: resident for meter in meters for program, (_, resident) in meter.read().items()})
