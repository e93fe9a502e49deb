# The proxy. BASE may be any image with Python 3.11 or later and its venv module.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/editact \
    && /opt/editact/bin/pip install --quiet --no-cache-dir \
        --constraint /source/constraints.txt '/source[otel]' uvloop

FROM ${BASE}
COPY --from=build /opt/editact /opt/editact
RUN install --directory --owner 10001 --group 10001 /data
USER 10001:10001
ENV PATH=/opt/editact/bin:$PATH HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 8400
HEALTHCHECK CMD ["python3", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/ready')"]
ENTRYPOINT ["editact", "serve", "--host", "0.0.0.0", "--log", "decisions"]
