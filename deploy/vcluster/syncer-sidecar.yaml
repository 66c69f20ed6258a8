# Values for vcluster's own chart, 0.30 or later, that put the pod priority repair between the syncer and the host.
# The host must run Kubernetes 1.29 or later. See docs/syncer-sidecar.md.
controlPlane:
  statefulSet:
    env:
      # This file exists only where the sidecar runs. The pods of `vcluster certs rotate` and `vcluster restore` copy
      # the syncer's variables and mounts but not always the sidecar, and must fall back to in-cluster configuration.
      - {name: KUBECONFIG, value: /var/run/vestibule/shared/kubeconfig}
    pods:
      annotations:
        # The downward API makes this a file of vestibule-token, and the sidecar's hook links it into vestibule-shared.
        vestibule-kubeconfig: |
          apiVersion: v1
          kind: Config
          current-context: sidecar
          contexts:
            - {name: sidecar, context: {cluster: sidecar, user: syncer}}
          clusters:
            - name: sidecar
              cluster: {server: "https://127.0.0.1:17443", certificate-authority: /var/run/vestibule/shared/ca.crt}
          users:
            - {name: syncer, user: {tokenFile: /var/run/vestibule/serviceaccount/token}}
    initContainers:
      - name: vestibule
        # No image is published. Build the Dockerfile, push the result, and name it here.
        image: vestibule:0.1.0
        restartPolicy: Always
        args: [serve, --repair-pod-priority, --self-link=never]
        env:
          - {name: SIDECAR_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: VESTIBULE_IDENTITY, value: passthrough}
          - {name: VESTIBULE_LISTEN, value: "127.0.0.1:17443"}
          - {name: VESTIBULE_ADMIN_LISTEN, value: "$(SIDECAR_IP):17090"}
          - {name: VESTIBULE_CERT_DIR, value: /var/run/vestibule/private/ca}
          - {name: VESTIBULE_WORKERS, value: "1"}
          - {name: VESTIBULE_SHUTDOWN_DELAY_DURATION, value: 0s}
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
          - {name: vestibule-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          - {name: vestibule-shared, mountPath: /var/run/vestibule/shared}
          - {name: vestibule-private, mountPath: /var/run/vestibule/private}
    persistence:
      addVolumeMounts:
        - {name: vestibule-shared, mountPath: /var/run/vestibule/shared, readOnly: true}
        - {name: vestibule-token, mountPath: /var/run/vestibule/serviceaccount, readOnly: true}
      addVolumes:
        - name: vestibule-token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items:
                    - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
                    - {path: kubeconfig, fieldRef: {fieldPath: "metadata.annotations['vestibule-kubeconfig']"}}
        - name: vestibule-shared
          emptyDir: {}
        - name: vestibule-private
          emptyDir: {medium: Memory}
