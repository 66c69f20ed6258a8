# Values for vcluster's own chart. Read what plain reads skip, and what to change here, in docs/vcluster.md under
# "Send plain reads around vcluster's proxy".
controlPlane:
  service:
    spec:
      ports:
        - {name: https, port: 443, targetPort: 18443, protocol: TCP}
        # The fake kubelet stays with vcluster's proxy, whose certificate knows the nodes.
        - {name: kubelet, port: 10250, targetPort: 8443, protocol: TCP}
  statefulSet:
    # The vcluster command would take a pod with a native sidecar for one that has not started.
    sidecarContainers:
      - name: vestibule-reads
        # Name your image here. See docs/install.md.
        image: vestibule:0.2.0
        args:
          - serve
          - --upstream-url=https://127.0.0.1:8443
          - --read-upstream-url=https://127.0.0.1:6443
          - --self-link=never
        env:
          # Replace TEAM_A. The kubelet fills in the Service's ClusterIP, which pods dial.
          - {name: SERVICE_IP, value: $(TEAM_A_SERVICE_HOST)}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: NAME, valueFrom: {fieldRef: {fieldPath: "metadata.labels['release']"}}}
          - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          # Add your own names.
          - name: VESTIBULE_TLS_SAN
            value: "$(SERVICE_IP),$(POD_IP),$(NAME),$(NAME).$(NAMESPACE),$(NAME).$(NAMESPACE).svc,localhost,127.0.0.1,\
              kubernetes,kubernetes.default,kubernetes.default.svc,kubernetes.default.svc.cluster.local"
          # Every IPv4 address. Put [::] before both ports where Services use IPv6.
          - {name: VESTIBULE_LISTEN, value: ":18443"}
          - {name: VESTIBULE_ADMIN_LISTEN, value: ":18090"}
          - {name: VESTIBULE_KUBECONFIG, value: /var/run/vestibule/vcluster/admin.conf}
          # The certificates of vcluster's proxy and of its API server both have this name.
          - {name: VESTIBULE_UPSTREAM_SERVER_NAME, value: kubernetes}
          - {name: VESTIBULE_PROXY_CLIENT_CERT_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.crt}
          - {name: VESTIBULE_PROXY_CLIENT_KEY_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.key}
          - {name: VESTIBULE_CLIENT_CA_FILE, value: /var/run/vestibule/vcluster/client-ca.crt}
          - {name: VESTIBULE_TLS_CA_CERT_FILE, value: /var/run/vestibule/vcluster/server-ca.crt}
          - {name: VESTIBULE_TLS_CA_KEY_FILE, value: /var/run/vestibule/vcluster/server-ca.key}
          - {name: VESTIBULE_WORKERS, value: "1"}
          - {name: VESTIBULE_MEMORY_BUDGET, value: 288Mi}
          # The upstream stops with the pod, so there is nothing to go on serving from.
          - {name: VESTIBULE_SHUTDOWN_DELAY_DURATION, value: 0s}
        ports:
          - {name: vestibule-https, containerPort: 18443}
          - {name: vestibule-reads, containerPort: 18090}
        readinessProbe:
          httpGet: {path: /readyz, port: 18090}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: 18090}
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
          - {name: vestibule-certs, mountPath: /var/run/vestibule/vcluster, readOnly: true}
    persistence:
      addVolumes:
        - name: vestibule-certs
          projected:
            sources:
              # The Secret of a vcluster that was created before 0.25 has one CA for servers and clients, even after an
              # upgrade. Any other has these three files itself, and the later source wins.
              - secret:
                  name: "{{ .Release.Name }}-certs"
                  # The syncer in this same pod creates it, so a new vcluster's pod has to start without it.
                  optional: true
                  items:
                    - {key: ca.crt, path: client-ca.crt}
                    - {key: ca.crt, path: server-ca.crt}
                    - {key: ca.key, path: server-ca.key}
              # The whole Secret, because two lists of items may not name the same path.
              - secret:
                  # k3s keeps its certificates elsewhere, so Helm stops here rather than cut the vcluster off.
                  name: "{{ if dig `distro` `k3s` `enabled` false .Values.controlPlane }}{{ fail `plain-reads.yaml needs \
                    the k8s distribution` }}{{ end }}{{ .Release.Name }}-certs"
                  optional: true
