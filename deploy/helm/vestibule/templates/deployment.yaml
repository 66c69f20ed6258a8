{{- $v := .Values -}}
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
        {{- $labels := mergeOverwrite (include "vestibule.labels" . | fromYaml) ($v.podLabels | default dict) }}
        {{- mergeOverwrite $labels (include "vestibule.ownLabels" . | fromYaml) | toYaml | nindent 8 }}
      {{- with $v.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "vestibule.serviceAccountName" . | quote }}
      automountServiceAccountToken: {{ include "vestibule.automount" . }}
      {{- /* VESTIBULE_TLS_SAN takes the vcluster's ClusterIP from a service link. */}}
      enableServiceLinks: {{ include "vestibule.servingSecret" . | empty }}
      terminationGracePeriodSeconds: {{ include "vestibule.gracePeriod" . }}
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
          {{- with $v.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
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
            {{- include "vestibule.resources" . | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "vestibule.volumeMounts" . | nindent 12 }}
      volumes:
        {{- include "vestibule.volumes" . | nindent 8 }}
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
