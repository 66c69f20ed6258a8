"""Runs the suite on a throwaway one-node cluster that can pull nothing, with images made of local programs.

Usage: on_node.py HARNESS IMAGE_ROOT TOOLS [ARGUMENT...]

HARNESS is the folder of the module `node`, which starts the cluster. IMAGE_ROOT comes from deploy/image/assemble.sh.
TOOLS is a conda prefix with helm and traefik. The arguments go to the suite.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from suite.gateway_definitions import DEFINITIONS
from suite.options import REPOSITORY


def main(harness: str, image_root: str, tools: str, *arguments: str) -> int:
    sys.path.append(harness)
    import node

    node.enter(image_root, tools, *(REPOSITORY / folder for folder in ("deploy", "docs", "tests/cluster")))
    os.environ["PATH"] += f":{tools}/bin"
    cluster = node.Node()
    # The settings of the Dockerfile's last stage.
    env = ["PATH=/usr/local/bin", "HOME=/tmp"]
    cluster.import_image("vestibule:suite", Path(image_root), ["vestibule"], "65532:65532", ["serve"], env)
    for program in ("kubectl", "traefik"):
        cluster.import_image(f"{program}:suite", node.with_libraries({f"/bin/{program}": shutil.which(program)}))
    cluster.kubectl("create", "--filename=-", stdin=json.dumps(DEFINITIONS))
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all", "--timeout=300s")

    images = ["vestibule:suite", "--kubectl-image=kubectl:suite", "--traefik-image=traefik:suite"]
    return subprocess.call([REPOSITORY / "tests/cluster/run", cluster.kubeconfig, *images, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
