{{- $name := include "taskgauge.name" . }}
{{- /* `helm upgrade --reuse-values` brings no defaults for a value that is new. */}}
{{- $pull := .Values.seqeraPull | default dict }}
{{- if $pull.enabled }}
{{- range $index, $workspace := $pull.workspaceIds | default (list "") }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  # By its place in the list: with Platform's id the name could pass the limit of 52 characters.
  name: {{ $name }}-pull-{{ $index }}
  labels: {{- include "taskgauge.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote $pull.schedule }}
  # The first pull can take hours.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next pull goes on from where a failed one stopped.
      backoffLimit: 0
      template:
        metadata:
          labels:
            {{- include "taskgauge.labels" $ | nindent 12 }}
            app.kubernetes.io/component: pull
            {{- with $.Values.podLabels }}{{ toYaml . | nindent 12 }}{{ end }}
        spec:
          restartPolicy: Never
          {{- include "taskgauge.pod" $ | nindent 10 }}
          containers:
            # It is a client of the service, so it gets neither the database nor the admin token.
            - {{- include "taskgauge.program" $ | nindent 14 }}
              args:
                - pull
                - seqera
                - {{ printf "--api-url=%s" $pull.apiUrl | quote }}
                {{- with $workspace }}
                - {{ printf "--workspace-id=%s" . | quote }}
                {{- end }}
                {{- with $pull.since }}
                - {{ printf "--since=%s" . | quote }}
                {{- end }}
              env:
                - {name: TASKGAUGE_URL, value: "http://{{ $name }}:{{ int $.Values.service.port }}"}
                - {name: TASKGAUGE_TOKEN_FILE, value: /etc/taskgauge/secrets/token}
                - {name: TOWER_ACCESS_TOKEN_FILE, value: /etc/taskgauge/secrets/platform-token}
                {{- with $.Values.extraEnv }}{{ toYaml . | nindent 16 }}{{ end }}
              volumeMounts:
                - {name: secrets, mountPath: /etc/taskgauge/secrets, readOnly: true}
          volumes:
            - name: secrets
              projected:
                defaultMode: 288 # 0440
                sources:
                  - secret:
                      name: {{ quote $pull.existingSecret }}
                      items:
                        - {key: {{ quote $pull.tokenKey }}, path: token}
                        - {key: {{ quote $pull.platformTokenKey }}, path: platform-token}
{{- end }}
{{- end }}
