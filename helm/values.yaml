# docs/operations/kubernetes.md has the steps. An image, a database and an admin token are required.

image:
  # No image is published: build the Dockerfile and push it to your own registry.
  repository: taskgauge
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# With one replica, every restart is an outage, and Nextflow ends a run after a few seconds of it.
replicaCount: 2

# Give one of url, existingSecret and cloudNativePG.enabled.
database:
  url: ""
  # A standby for statistics. Goes with url.
  replicaUrl: ""
  existingSecret: ""
  urlKey: database-url
  # Set it if existingSecret also holds a standby's URL.
  replicaUrlKey: ""
  # The URLs lead to PgBouncer in transaction mode.
  pgbouncer: false
  # A Secret to mount at /etc/taskgauge/tls, for sslrootcert, sslcert and sslkey in the URLs.
  tlsSecret: ""

# Give one of adminToken and existingSecret.
auth:
  adminToken: ""
  existingSecret: ""
  adminTokenKey: admin-token

# Sign-in through OpenID Connect; see docs/reference/tokens.md. It needs the ingress, or else
# settings.public_url. Give one of clientSecret and existingSecret.
oidc:
  issuer: ""
  clientId: ""
  clientSecret: ""
  existingSecret: ""
  clientSecretKey: oidc-client-secret
  # The claim with the scheduler's user name. Users must not be able to edit it.
  userClaim: ""

# Any other setting, in lower case and without TASKGAUGE_. For example, retention: 365d
settings:
  log_format: json

# Each replica's volume holds its spool (1 GiB at most, by default) and imports on their way in.
persistence:
  # Without it, what is spooled during an outage ends with the pod.
  enabled: true
  size: 10Gi
  storageClass: ""
  # Ordinals of removed replicas. A Job for each moves its spool into Postgres.
  drainOrdinals: []

# Migrates before an upgrade touches any pod, and stops the upgrade if that fails.
migrationJob:
  enabled: true

# Copies runs from Seqera Platform on a schedule; see docs/guides/seqera.md.
seqeraPull:
  enabled: false
  schedule: "*/15 * * * *"
  # Such as https://api.cloud.seqera.io
  apiUrl: ""
  # A CronJob for each, in quotes. With none, the personal workspace of the token's owner is copied.
  workspaceIds: []
  # Where the first pull starts, such as 2026-01-01 or 90d. Default: the whole history.
  since: ""
  # A Secret with Platform's access token and a write token of this service.
  existingSecret: ""
  platformTokenKey: tower-access-token
  tokenKey: write-token

# Mails each user what is most worth changing; see docs/guides/digest.md.
digest:
  enabled: false
  schedule: "0 7 * * 1"
  sender: ""
  # Mail goes to USER@DOMAIN.
  domain: ""
  # A Secret with the keys admin-token and smtp-url.
  existingSecret: ""
  # A ConfigMap with your own user.txt or admin.txt.
  templatesConfigMap: ""
  # Such as --admin=ops@example.org
  extraArgs: []

terminationGracePeriodSeconds: 120

service:
  type: ClusterIP
  port: 8000
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with the certificate for the host.
  tlsSecret: ""
  annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

serviceMonitor:
  enabled: false
  # A Secret with a read token. The gauges are those of that token's workspace.
  existingSecret: ""
  tokenKey: read-token
  interval: 30s
  # kube-prometheus-stack takes only objects with its own `release` label.
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

dashboards:
  enabled: false
  # What Grafana's sidecar looks for. Set a label to null to remove it.
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Needs the CloudNativePG operator. `helm uninstall` leaves the cluster and its data in place.
cloudNativePG:
  enabled: false
  # Statistics come from the standbys.
  readFromStandbys: false
  # The Cluster's spec. Anything that the operator takes may be added.
  spec:
    instances: 2
    storage:
      size: 20Gi
    bootstrap:
      initdb:
        database: taskgauge
        owner: taskgauge

resources:
  requests:
    cpu: 500m
    memory: 384Mi
  limits:
    memory: 1Gi

# On OpenShift, which picks the ids itself, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccountName: ""
priorityClassName: ""
podAnnotations: {}
podLabels: {}
extraEnv: []
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes where possible.
topologySpreadConstraints: []
