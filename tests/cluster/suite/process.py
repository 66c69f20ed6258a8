"""Runs programs so that they can reach no cluster but the given one, and waits for conditions."""

import contextlib
import functools
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from .options import options

T = TypeVar("T")
Word = str | Path

# How long anything may take before it counts as stuck. No case measures speed.
PATIENCE = 300
_SCRATCH = tempfile.TemporaryDirectory(prefix="vestibule-cluster-")


class CommandError(AssertionError):
    """Holds a program's arguments and standard error. Credentials pass only through its input and output."""


def scratch_dir() -> Path:
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def scratch_file(content: str) -> Path:
    path = scratch_dir() / "file"
    path.touch(0o600)
    path.write_text(content)
    return path


@functools.cache
def environment() -> dict[str, str]:
    """Ours, without the variables by which kubectl and Helm could choose another server or user."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("KUBE", "HELM_"))}
    return kept | {"KUBECONFIG": str(options().kubeconfig), "KUBECACHEDIR": str(scratch_dir()), "KUBERC": "off"}


def run(*command: Word, stdin: str = "", cwd: Path | None = None, quote_output: bool = False) -> str:
    """Returns the standard output of a command that must succeed. Quote that in the error only if it has no secret."""
    done = subprocess.run(
        command, input=stdin, cwd=cwd, env=environment(), capture_output=True, text=True, timeout=2 * PATIENCE
    )
    if done.returncode:
        output = done.stdout if quote_output else ""
        raise CommandError(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{output}{done.stderr}")
    return done.stdout


class Background:
    """A running command, whose output is read a line at a time."""

    def __init__(self, process: subprocess.Popen[bytes], errors: Path) -> None:
        self.process, self.errors = process, errors

    def line(self) -> str:
        output = self.process.stdout
        assert output
        if not select.select([output], [], [], PATIENCE)[0] or not (line := output.readline()):
            raise CommandError(f"no more output from {self.process.args!r}:\n{self.errors.read_text()}")
        return str(line, "utf-8").rstrip("\n")


@contextlib.contextmanager
def background(*command: Word, cwd: Path | None = None) -> Iterator[Background]:
    """Ends the command and its children on leaving."""
    errors = scratch_file("")
    with (
        errors.open("w") as log,
        subprocess.Popen(
            command,
            cwd=cwd,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            process_group=0,
        ) as process,
    ):
        try:
            yield Background(process, errors)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(what: str, probe: Callable[[], T | None], seconds: int = PATIENCE, interval: int = 1) -> T:
    """Returns the first true value of probe. A command that fails counts as not yet."""
    deadline, cause = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if value := probe():
                return value
            cause = None
        except CommandError as error:
            cause = error
        time.sleep(interval)
    raise AssertionError(f"no {what} after {seconds} s") from cause
