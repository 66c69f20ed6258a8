"""Runs the suite on a throwaway one-node cluster that can pull nothing, with images made of local programs.

Usage: on_node.py HARNESS TOOLS ARCHIVE IMAGE [ARGUMENT...]

HARNESS is the folder of the module `node`, which starts the cluster. TOOLS is a conda prefix with helm and traefik.
ARCHIVE comes from deploy/image/build, and holds the image IMAGE. The arguments go to the suite. The node runs as
another user, and sees no files but those in ARCHIVE's folder. All paths are absolute.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from suite.gateway_definitions import DEFINITIONS
from suite.options import REPOSITORY


def main(harness: str, tools: str, archive: str, image: str, *arguments: str) -> int:
    sys.path.append(harness)
    import node

    sources = [REPOSITORY / folder for folder in ("deploy", "docs", "tests/cluster")]
    node.enter(Path(archive).parent, tools, *sources)
    os.environ["PATH"] += f":{tools}/bin"
    cluster = node.Node()
    subprocess.check_call(["ctr", "--namespace=k8s.io", "images", "import", "--all-platforms", archive])
    for program in ("kubectl", "traefik"):
        cluster.import_image(f"{program}:suite", node.with_libraries({f"/bin/{program}": shutil.which(program)}))
    cluster.kubectl("create", "--filename=-", stdin=json.dumps(DEFINITIONS))
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all", "--timeout=300s")

    images = [image, "--kubectl-image=kubectl:suite", "--traefik-image=traefik:suite"]
    return subprocess.call([REPOSITORY / "tests/cluster/run", cluster.kubeconfig, *images, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 4 else __doc__)
