{{/* What the replicas and the Jobs have in common. */}}

{{- define "taskgauge.pod" -}}
automountServiceAccountToken: false
# A Service called taskgauge would otherwise add TASKGAUGE_* variables.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "taskgauge.program" -}}
name: taskgauge
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [taskgauge]
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{- define "taskgauge.container" -}}
{{ include "taskgauge.program" . }}
env: {{- include "taskgauge.env" . | trim | nindent 2 }}
volumeMounts:
  - {name: data, mountPath: /var/lib/taskgauge}
  - {name: tmp, mountPath: /tmp}
  - {name: secrets, mountPath: /etc/taskgauge/secrets, readOnly: true}
  {{- if .Values.database.tlsSecret }}
  - {name: tls, mountPath: /etc/taskgauge/tls, readOnly: true}
  {{- end }}
{{- end }}

{{- define "taskgauge.env" -}}
{{- $database := .Values.database }}
{{- $settings := dict "data_dir" "/var/lib/taskgauge" "pgbouncer" $database.pgbouncer }}
{{- $_ := set $settings "database_url_file" "/etc/taskgauge/secrets/database-url" }}
{{- $_ = set $settings "admin_token_file" "/etc/taskgauge/secrets/admin-token" }}
{{- if or $database.replicaUrl $database.replicaUrlKey }}
{{- $_ = set $settings "replica_url_file" "/etc/taskgauge/secrets/replica-url" }}
{{- end }}
{{- with .Values.oidc }}
{{- if .issuer }}
{{- $_ = merge $settings (dict "oidc_issuer" .issuer "oidc_client_id" .clientId "oidc_user_claim" .userClaim) }}
{{- $_ = set $settings "oidc_client_secret_file" "/etc/taskgauge/secrets/oidc-client-secret" }}
{{- end }}
{{- end }}
{{- with include "taskgauge.ingressUrl" . }}
{{- $_ = set $settings "public_url" . }}
{{- end }}
{{- range $name, $value := mergeOverwrite $settings .Values.settings }}
- name: TASKGAUGE_{{ upper $name }}
  {{- /* Helm reads whole numbers as floats, and would write a large one as 1e+09. */}}
  value: {{ kindIs "float64" $value | ternary (int64 $value) $value | quote }}
{{- end }}
{{- if and .Values.cloudNativePG.enabled .Values.cloudNativePG.readFromStandbys }}
{{- $cluster := printf "%s-db" (include "taskgauge.name" .) }}
{{- range $variable, $key := dict "PGUSER" "username" "PGPASSWORD" "password" "PGDATABASE" "dbname" }}
- name: {{ $variable }}
  valueFrom:
    secretKeyRef: {name: {{ $cluster }}-app, key: {{ $key }}}
{{- end }}
- name: TASKGAUGE_REPLICA_URL
  value: postgresql://{{ $cluster }}-ro:5432
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Every volume but `data`. */}}
{{- define "taskgauge.volumes" -}}
{{- $name := include "taskgauge.name" . }}
{{- $database := .Values.database -}}
- name: tmp
  emptyDir: {}
- name: secrets
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret:
          {{- if .Values.cloudNativePG.enabled }}
          name: {{ $name }}-db-app
          items:
            - {key: uri, path: database-url}
          {{- else }}
          name: {{ $database.existingSecret | default $name | quote }}
          items:
            - {key: {{ $database.urlKey | quote }}, path: database-url}
            {{- if or $database.replicaUrl $database.replicaUrlKey }}
            - {key: {{ $database.replicaUrlKey | default "replica-url" | quote }}, path: replica-url}
            {{- end }}
          {{- end }}
      - secret:
          name: {{ .Values.auth.existingSecret | default $name | quote }}
          items:
            - {key: {{ .Values.auth.adminTokenKey | quote }}, path: admin-token}
      {{- if (.Values.oidc).issuer }}
      - secret:
          name: {{ .Values.oidc.existingSecret | default $name | quote }}
          items:
            - {key: {{ .Values.oidc.clientSecretKey | quote }}, path: oidc-client-secret}
      {{- end }}
{{- with $database.tlsSecret }}
- name: tls
  secret: {secretName: {{ quote . }}, defaultMode: 288}
{{- end }}
{{- end }}

{{/* A Job's spec. Takes a dict of root, component, args and the source of the `data` volume. */}}
{{- define "taskgauge.job" -}}
{{- /* Without sign-in: a hook runs before the upgrade that makes the client's secret. */ -}}
{{- $root := dict "Values" (omit .root.Values "oidc") "Chart" .root.Chart "Release" .root.Release -}}
backoffLimit: 2
template:
  metadata:
    labels:
      {{- include "taskgauge.labels" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
      {{- with .root.Values.podLabels }}{{ toYaml . | nindent 6 }}{{ end }}
  spec:
    restartPolicy: Never
    {{- include "taskgauge.pod" .root | nindent 4 }}
    containers:
      - args: {{ toJson .args }}
        {{- include "taskgauge.container" $root | nindent 8 }}
    volumes:
      - {{ merge (dict "name" "data") .data | toJson }}
      {{- include "taskgauge.volumes" $root | nindent 6 }}
{{- end }}
