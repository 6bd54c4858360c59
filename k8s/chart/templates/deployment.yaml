{{- $token := .Values.hcloudToken }}
{{- $envs := deepCopy (.Values.envs | default dict) }}
{{- if $token.secretName }}
{{- $_ := set $envs "ROBOTLB_HCLOUD_TOKEN_FILE" "/etc/robotlb/token" }}
{{- end }}
{{- if (.Values.tracing).enabled }}
{{- $_ := set $envs "ROBOTLB_TRACING_ENABLED" true }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "robotlb.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  {{- /* Not in values.yaml, where it would be merged into a user's Recreate and make that invalid. */}}
  {{- $rolling := dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0) }}
  strategy:
    {{- .Values.strategy | default $rolling | toYaml | nindent 4 }}
  selector:
    matchLabels:
      {{- include "robotlb.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "robotlb.marks" (list . (dict "labels" .Values.podLabels "annotations" .Values.podAnnotations)) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "robotlb.account" . | quote }}
      # The operator cannot work without it, whatever the account's default for other pods.
      automountServiceAccountToken: true
      # A Service named robotlb-http would otherwise set ROBOTLB_HTTP_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: robotlb
          image: "{{ .Values.image.repository }}:{{ include "robotlb.text" .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- with $envs }}
          env:
            {{- range $name, $value := . }}
            - name: {{ quote $name }}
              value: {{ include "robotlb.text" $value | quote }}
            {{- end }}
          {{- end }}
          {{- with .Values.existingSecrets }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ include "robotlb.setting" (list . "ROBOTLB_HTTP_PORT" "8080") }}
          # Python's imports are slow under a tight CPU limit.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
      {{- if $token.secretName }}
          # A whole folder: the kubelet never refreshes a subPath.
          volumeMounts:
            - name: hcloud-token
              mountPath: /etc/robotlb
              readOnly: true
      volumes:
        - name: hcloud-token
          secret:
            secretName: {{ quote $token.secretName }}
            items:
              - key: {{ quote $token.key }}
                path: token
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
