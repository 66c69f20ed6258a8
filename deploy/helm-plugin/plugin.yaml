# `vestibule inject` as a post-renderer of Helm 4. The program must be on PATH.
apiVersion: v1
type: postrenderer/v1
name: vestibule
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: vestibule
      args: [inject]
