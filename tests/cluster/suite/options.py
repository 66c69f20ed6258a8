"""The command line."""

import argparse
import functools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

REPOSITORY = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Image:
    """An image reference, in the parts that charts ask for."""

    repository: str
    tag: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(r"([^@\s]+):(\w[-.\w]*)", text)):
            raise argparse.ArgumentTypeError(f"{text!r} is not REPOSITORY:TAG. Fix: write it like vestibule:0.2.0")
        return cls(*parts.groups())

    def __str__(self) -> str:
        return f"{self.repository}:{self.tag}"


@dataclass(frozen=True)
class Options:
    kubeconfig: Path
    image: Image
    chart: Path | None
    cases: list[str]
    busybox_image: str
    kubectl_image: str
    traefik_image: str | None
    vcluster_chart: Path | None
    vcluster_image: Image | None
    vcluster_values: list[Path]
    vcluster_cli: Path | None
    slow: bool


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


@functools.cache
def options() -> Options:
    parser = argparse.ArgumentParser(
        prog="tests/cluster/run",
        description="Runs vestibule's recipes in a test cluster of Kubernetes 1.32 or later, as its administrator.",
    )
    add = parser.add_argument
    add("kubeconfig", type=existing, help="the cluster; its current context is the only one used")
    add("image", type=Image.parse, help="vestibule's image, as REPOSITORY:TAG")
    add("--chart", type=existing, metavar="PATH", help="a packaged chart that names the image; default: the checkout's")
    add("-k", dest="cases", action="append", default=[], metavar="TEXT", help="only the cases with this in their name")
    add("--slow", action="store_true", help="also wait for a token's renewal, and measure what reads cost")
    add("--busybox-image", default="busybox:1", metavar="IMAGE", help="default: %(default)s")
    add("--kubectl-image", default="registry.k8s.io/kubectl:v1.34.3", metavar="IMAGE", help="default: %(default)s")
    add("--traefik-image", metavar="IMAGE", help="Traefik 3.7, for the ingress and gateway cases")
    add("--vcluster-chart", type=existing, metavar="PATH", help="vcluster's chart, for the vcluster cases")
    add("--vcluster-image", type=Image.parse, metavar="IMAGE", help="vcluster's image, as REGISTRY/REPOSITORY:TAG")
    add("--vcluster-values", type=existing, action="append", default=[], metavar="FILE", help="more values for it")
    add("--vcluster-cli", type=existing, metavar="PATH", help="the vcluster command, for certs rotate and restore")
    given = Options(**vars(parser.parse_args()))

    if bool(given.vcluster_chart) != bool(given.vcluster_image):
        parser.error("the vcluster cases need --vcluster-chart and --vcluster-image. Fix: give both or neither")
    if given.vcluster_image and "/" not in given.vcluster_image.repository:
        parser.error("--vcluster-image has no registry. Fix: write it as REGISTRY/REPOSITORY:TAG")
    if missing := [program for program in ("kubectl", "helm", "openssl", "tar") if not shutil.which(program)]:
        parser.error(f"cannot find {', '.join(missing)}. Fix: install that, or add its folder to PATH")
    return given
