{{- if or .Values.database.url .Values.auth.adminToken .Values.oidc.clientSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "taskgauge.name" . }}
  labels: {{- include "taskgauge.labels" . | nindent 4 }}
data:
  {{- with .Values.database.url }}
  {{ $.Values.database.urlKey | quote }}: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.database.replicaUrl }}
  replica-url: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.oidc.clientSecret }}
  {{ $.Values.oidc.clientSecretKey | quote }}: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.auth.adminToken }}
  {{ $.Values.auth.adminTokenKey | quote }}: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
