{{- $v := .Values -}}
{{- $discovers := .Values.discovery.enabled -}}
{{- $serving := $v.tls.secretName | default (and $discovers (printf "%s-ca" (include "vestibule.name" .))) -}}
{{- include "vestibule.checkBlanks" . -}}
{{- include "vestibule.checkUpstream" . -}}
{{- $variables := mergeOverwrite (include "vestibule.settings" . | fromYaml) ($v.env | default dict) -}}
{{- mergeOverwrite (include "vestibule.allowLists" . | fromJson) $variables | include "vestibule.checkRules" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "vestibule.metadata" . | nindent 2 }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ $v.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "vestibule.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "vestibule.labels" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      {{- with $v.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "vestibule.name" . }}
      automountServiceAccountToken: {{ or $discovers (include "vestibule.hostFallback" .) | default false }}
      {{- /* VESTIBULE_TLS_SAN takes the vcluster's ClusterIP from a service link. */}}
      enableServiceLinks: {{ empty $serving }}
      terminationGracePeriodSeconds: {{ $v.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml $v.podSecurityContext | nindent 8 }}
      containers:
        - name: vestibule
          image: {{ include "vestibule.image" . | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args: [serve]
          env:
            {{- if not (hasKey ($v.env | default dict) "POD_IP") }}
            {{- /* First, because a variable can refer only to earlier ones. */}}
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- end }}
            {{- range $name, $value := $variables }}
            - name: {{ $name | quote }}
              {{- /* A whole number from a values file is a float here, and would print as 1e+06. */}}
              value: {{ ternary (toJson $value) $value (kindIs "float64" $value) | quote }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ $v.listen.port }}
            - name: admin
              containerPort: {{ $v.listen.adminPort }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            timeoutSeconds: 5
          resources:
            {{- toYaml $v.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- if not $discovers }}
            - name: vcluster
              mountPath: /var/run/vestibule/vcluster
              readOnly: true
            {{- end }}
            {{- if $serving }}
            - name: serving
              mountPath: /var/run/vestibule/serving
              readOnly: true
            {{- end }}
            {{- if $v.discovery.rootCA }}
            - name: root-ca
              mountPath: /var/run/vestibule/root-ca
              readOnly: true
            {{- end }}
            {{- if include "vestibule.authenticationConfig" . }}
            - name: oidc
              mountPath: /var/run/vestibule/oidc
              readOnly: true
            {{- end }}
            {{- if include "vestibule.allowListsFile" . }}
            - name: allow-lists
              mountPath: /var/run/vestibule/allow-lists
              readOnly: true
            {{- end }}
      volumes:
        {{- if not $discovers }}
        - name: vcluster
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ $v.vcluster.kubeconfigSecret | default (printf "vc-%s" $v.vcluster.name) | quote }}
                  items:
                    - {key: config, path: kubeconfig}
              - secret:
                  name: {{ $v.vcluster.name }}-certs
                  items:
                    {{- if eq $v.identity "front-proxy" }}
                    - {key: front-proxy-client.crt, path: front-proxy-client.crt}
                    - {key: front-proxy-client.key, path: front-proxy-client.key}
                    {{- end }}
                    {{- $clientCA := include "vestibule.caKey" (dict "root" . "given" $v.vcluster.clientCA "usual" "client-ca") }}
                    - {key: {{ printf "%s.crt" $clientCA | quote }}, path: client-ca.crt}
                    {{- if not $v.tls.secretName }}
                    {{- $serverCA := include "vestibule.caKey" (dict "root" . "given" $v.vcluster.serverCA "usual" "server-ca") }}
                    - {key: {{ printf "%s.crt" $serverCA | quote }}, path: server-ca.crt}
                    - {key: {{ printf "%s.key" $serverCA | quote }}, path: server-ca.key}
                    {{- end }}
        {{- end }}
        {{- with $serving }}
        - name: serving
          secret:
            secretName: {{ . | quote }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if $v.discovery.rootCA }}
        - name: root-ca
          configMap:
            name: {{ include "vestibule.name" . }}-root-ca
        {{- end }}
        {{- if include "vestibule.authenticationConfig" . }}
        - name: oidc
          configMap:
            name: {{ include "vestibule.name" . }}-oidc
        {{- end }}
        {{- if include "vestibule.allowListsFile" . }}
        - name: allow-lists
          configMap:
            name: {{ include "vestibule.name" . }}-allow-lists
        {{- end }}
      topologySpreadConstraints:
        {{- if $v.topologySpreadConstraints }}
        {{- toYaml $v.topologySpreadConstraints | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "vestibule.selector" . | nindent 14 }}
        {{- end }}
      {{- range $key, $value := merge (dict "imagePullSecrets" $v.image.pullSecrets) (pick $v "priorityClassName" "nodeSelector" "tolerations" "affinity") }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
