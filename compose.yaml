# The service, Postgres, Prometheus and Grafana on one machine. See docs/operations/deploy.md.
name: taskgauge

x-taskgauge: &taskgauge
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  taskgauge:
    <<: *taskgauge
    restart: unless-stopped
    stop_grace_period: 40s # time to finish requests and to empty the spool
    environment:
      TASKGAUGE_DATABASE_URL: postgresql://taskgauge@postgres/taskgauge
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?put it in .env, as docs/operations/deploy.md shows}
      TASKGAUGE_ADMIN_TOKEN: &admin ${TASKGAUGE_ADMIN_TOKEN:?put it in .env, as docs/operations/deploy.md shows}
      TASKGAUGE_PUBLIC_URL: ${TASKGAUGE_PUBLIC_URL:-}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8000:8000"]
    volumes: ["spool:/var/lib/taskgauge"]
    depends_on:
      postgres: {condition: service_healthy}

  # Makes the token that Prometheus and Grafana read with, unless the one from before still works.
  read-token:
    <<: *taskgauge
    entrypoint: [sh, -ec]
    command:
      - |
        cd /var/lib/taskgauge
        if ! { [ -s read-token ] && TASKGAUGE_TOKEN_FILE=read-token taskgauge doctor; }; then
          taskgauge token create --scope read --name monitoring >read-token.new
          mv read-token.new read-token
        fi
    environment:
      TASKGAUGE_URL: http://taskgauge:8000
      TASKGAUGE_ADMIN_TOKEN: *admin
    healthcheck: {disable: true}
    volumes: ["read-token:/var/lib/taskgauge"]
    depends_on:
      taskgauge: {condition: service_healthy}

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [-c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, random_page_cost=1.1]
    shm_size: 1gb # parallel queries need more than Docker's 64 MB
    environment:
      POSTGRES_USER: taskgauge
      POSTGRES_PASSWORD: *password
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=taskgauge]
      interval: 5s
      start_period: 60s
    volumes: ["postgres:/var/lib/postgresql"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    # It has no login, so it is never offered beyond this machine.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - read-token:/run/taskgauge:ro
      - prometheus:/prometheus
    depends_on: &after-the-token
      read-token: {condition: service_completed_successfully}

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    entrypoint: [sh, -ec]
    command: ["export TASKGAUGE_READ_TOKEN=$$(cat /run/taskgauge/read-token); exec /run.sh"]
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: yesoreyeram-infinity-datasource
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put it in .env, as docs/operations/deploy.md shows}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./helm/files/dashboards:/var/lib/grafana/dashboards:ro
      - read-token:/run/taskgauge:ro
      - grafana:/var/lib/grafana
    depends_on: *after-the-token

volumes:
  spool:
  read-token:
  postgres:
  prometheus:
  grafana:
