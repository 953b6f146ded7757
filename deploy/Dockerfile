# From the repository's root, with `http.host: 0.0.0.0` in config.yaml:
#   docker build -f deploy/Dockerfile -t streamacc:1.2.0 .
#   docker run --read-only --tmpfs /tmp -p 127.0.0.1:9464:9464 -v "$PWD/config.yaml:/etc/streamacc/config.yaml:ro" streamacc:1.2.0
# The tests check that the files it copies exist. They do not build it.
FROM python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY streamacc /source/streamacc
RUN python -m venv /opt/streamacc && /opt/streamacc/bin/pip install --no-cache-dir "/source[aws]"

FROM python:3.12-slim
COPY --from=build /opt/streamacc /opt/streamacc
ENV PATH=/opt/streamacc/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/-/healthy', timeout=5)"]
ENTRYPOINT ["streamacc"]
# Mount a config here, with `http: {host: 0.0.0.0}` so that the port can be reached from outside.
CMD ["run", "-c", "/etc/streamacc/config.yaml"]
