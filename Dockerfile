# Any base with Python 3.11 or newer and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies have a layer of their own, which a change to our code leaves alone.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/taskgauge \
    && python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && /opt/taskgauge/bin/pip install --requirement requirements.txt --constraint constraints.txt
COPY README.md LICENSE ./
COPY alembic alembic
COPY integrations integrations
COPY app app
RUN /opt/taskgauge/bin/pip install --no-deps . \
    && /opt/taskgauge/bin/pip check \
    && /opt/taskgauge/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="taskgauge" org.opencontainers.image.licenses="Apache-2.0"
# Group 0 may write too, for platforms that pick a user id of their own.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/taskgauge --shell /usr/sbin/nologin taskgauge \
    && install -d -o 10001 -g 0 -m 0775 /var/lib/taskgauge
COPY --from=build /opt/taskgauge /opt/taskgauge
ENV PATH=/opt/taskgauge/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONDONTWRITEBYTECODE=1 \
    TASKGAUGE_DATA_DIR=/var/lib/taskgauge \
    TASKGAUGE_LOG_FORMAT=json
USER 10001:10001
# The spool lives here. The root may be read-only.
VOLUME /var/lib/taskgauge
EXPOSE 8000
# The service writes its address to that file, so this holds for any --port.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
    CMD ["python3", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(open(os.environ['TASKGAUGE_DATA_DIR'] + '/url').read() + '/healthz', timeout=5)"]
ENTRYPOINT ["taskgauge"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
