{{- $name := include "taskgauge.name" . }}
{{- $digest := .Values.digest | default dict }}
{{- if $digest.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-digest
  labels: {{- include "taskgauge.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $digest.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Another try sends only the mails that are missing.
      backoffLimit: 2
      template:
        metadata:
          labels:
            {{- include "taskgauge.labels" . | nindent 12 }}
            app.kubernetes.io/component: digest
            {{- with .Values.podLabels }}{{ toYaml . | nindent 12 }}{{ end }}
        spec:
          restartPolicy: Never
          {{- include "taskgauge.pod" . | nindent 10 }}
          containers:
            - {{- include "taskgauge.program" . | nindent 14 }}
              args:
                - digest
                - --send
                - {{ printf "--sender=%s" $digest.sender | quote }}
                - {{ printf "--domain=%s" $digest.domain | quote }}
                {{- if $digest.templatesConfigMap }}
                - --templates
                - /etc/taskgauge/templates
                {{- end }}
                {{- with $digest.extraArgs }}{{ toYaml . | nindent 16 }}{{ end }}
              env:
                - {name: TASKGAUGE_URL, value: "http://{{ $name }}:{{ int .Values.service.port }}"}
                - {name: TASKGAUGE_TOKEN_FILE, value: /etc/taskgauge/secrets/token}
                - {name: TASKGAUGE_SMTP_URL_FILE, value: /etc/taskgauge/secrets/smtp-url}
                {{- with .Values.extraEnv }}{{ toYaml . | nindent 16 }}{{ end }}
              volumeMounts:
                - {name: secrets, mountPath: /etc/taskgauge/secrets, readOnly: true}
                {{- if $digest.templatesConfigMap }}
                - {name: templates, mountPath: /etc/taskgauge/templates, readOnly: true}
                {{- end }}
          volumes:
            - name: secrets
              projected:
                defaultMode: 288 # 0440
                sources:
                  - secret:
                      name: {{ quote $digest.existingSecret }}
                      items:
                        - {key: admin-token, path: token}
                        - {key: smtp-url, path: smtp-url}
            {{- with $digest.templatesConfigMap }}
            - {name: templates, configMap: {name: {{ quote . }}}}
            {{- end }}
{{- end }}
