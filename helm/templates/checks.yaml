{{- /* Rules that span several values. The schema could hold them, but not say what to change. */}}
{{- $database := .Values.database }}
{{- if ne 1 (list $database.url $database.existingSecret .Values.cloudNativePG.enabled | compact | len) }}
{{- fail "Set exactly one of database.url, database.existingSecret and cloudNativePG.enabled." }}
{{- end }}
{{- if ne 1 (list .Values.auth.adminToken .Values.auth.existingSecret | compact | len) }}
{{- fail "Set exactly one of auth.adminToken and auth.existingSecret. Make a token with: openssl rand -hex 24" }}
{{- end }}
{{- if or (and $database.replicaUrl (not $database.url)) (and $database.replicaUrlKey (not $database.existingSecret)) }}
{{- fail "database.replicaUrl goes with database.url, and database.replicaUrlKey with database.existingSecret." }}
{{- end }}
{{- with .Values.oidc }}
{{- $secrets := list .clientSecret .existingSecret | compact | len }}
{{- if and (or .issuer .clientId $secrets) (not (and .issuer .clientId .userClaim (eq 1 $secrets))) }}
{{- fail "Set oidc.issuer, oidc.clientId, oidc.userClaim, and exactly one of oidc.clientSecret and oidc.existingSecret." }}
{{- end }}
{{- if and .issuer (not (or $.Values.ingress.enabled $.Values.settings.public_url)) }}
{{- fail "The provider must know where to send users back. Set ingress.enabled or settings.public_url." }}
{{- end }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "Set ingress.host." }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not .Values.serviceMonitor.existingSecret) (not .Values.settings.anonymous_workspace) }}
{{- fail "/metrics needs a read token. Set serviceMonitor.existingSecret." }}
{{- end }}
{{- if and .Values.autoscaling.enabled (not (dig "requests" "cpu" "" .Values.resources)) }}
{{- fail "Autoscaling needs resources.requests.cpu." }}
{{- end }}
{{- $lowest := .Values.autoscaling.enabled | ternary .Values.autoscaling.minReplicas .Values.replicaCount }}
{{- range .Values.persistence.drainOrdinals }}
{{- if lt (int .) (int $lowest) }}
{{- fail (printf "persistence.drainOrdinals: replica %d is running, and drains its own spool." (int .)) }}
{{- end }}
{{- end }}
{{- with .Values.seqeraPull }}
{{- if and .enabled (not (and .apiUrl .existingSecret)) }}
{{- fail "Set seqeraPull.apiUrl and seqeraPull.existingSecret." }}
{{- end }}
{{- end }}
{{- with .Values.digest }}
{{- if and .enabled (not (and .sender .domain .existingSecret)) }}
{{- fail "Set digest.sender, digest.domain and digest.existingSecret." }}
{{- end }}
{{- end }}
