# Values for vcluster's own chart. See "Fix pods that the host refuses over priority" in docs/vcluster.md.
controlPlane:
  statefulSet:
    # Only the command leads to the sidecar. The pods of `vcluster certs rotate` and `vcluster restore` copy the syncer's
    # variables and mounts, but neither its command nor its sidecar, and must reach the host directly.
    command:
      - sh
      - -ec
      - |
        # The sidecar's hook writes this file once the proxy listens.
        ca=/var/run/vestibule/shared/ca.crt
        until [ -e "$ca" ]; do sleep 1; done
        export KUBECONFIG=/tmp/vestibule.kubeconfig
        echo "
        apiVersion: v1
        kind: Config
        current-context: sidecar
        contexts: [{name: sidecar, context: {cluster: sidecar, user: syncer}}]
        clusters: [{name: sidecar, cluster: {server: 'https://127.0.0.1:17443', certificate-authority: $ca}}]
        users: [{name: syncer, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
        " > "$KUBECONFIG"
        exec /vcluster start "$@"
      - sh
    # The vcluster command would take a pod with a native sidecar for one that has not started.
    sidecarContainers:
      - name: vestibule
        # Name your image here. See docs/install.md.
        image: vestibule:0.2.0
        args: [serve, --repair-pod-priority, --self-link=never]
        env:
          - {name: SIDECAR_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: VESTIBULE_IDENTITY, value: passthrough}
          - {name: VESTIBULE_LISTEN, value: "127.0.0.1:17443"}
          - {name: VESTIBULE_ADMIN_LISTEN, value: "$(SIDECAR_IP):17090"}
          - {name: VESTIBULE_CERT_DIR, value: /var/run/vestibule/private/ca}
          - {name: VESTIBULE_WORKERS, value: "1"}
          - {name: VESTIBULE_MEMORY_BUDGET, value: 288Mi}
        ports:
          - {name: vestibule-admin, containerPort: 17090}
        lifecycle:
          postStart:
            exec:
              command: [vestibule, sidecar-hook]
        startupProbe:
          httpGet: {path: /healthz, port: 17090}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: 17090}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 384Mi}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: vestibule-shared, mountPath: /var/run/vestibule/shared}
          - {name: vestibule-private, mountPath: /var/run/vestibule/private}
    persistence:
      addVolumeMounts:
        - {name: vestibule-shared, mountPath: /var/run/vestibule/shared, readOnly: true}
      addVolumes:
        - name: vestibule-shared
          emptyDir: {}
        - name: vestibule-private
          emptyDir: {medium: Memory}
