ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# PyPI's torch for Linux brings gigabytes of CUDA, so the CPU build is installed first.
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
COPY requirements.txt /source/
RUN python3 -m venv /opt/qloop \
    && /opt/qloop/bin/pip install --no-cache-dir --no-deps ${TORCH_SOURCE} \
        "$(grep '^torch==' /source/requirements.txt)" \
    && /opt/qloop/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
RUN /opt/qloop/bin/pip install --no-cache-dir --no-deps /source

FROM ${BASE}
COPY --from=build /opt/qloop /opt/qloop
RUN useradd --uid 10001 --home-dir /data qloop && install -d -o qloop /data /policies
USER 10001
WORKDIR /data
# Temporary files go to shared memory, so that nothing but /data need be writable.
ENV PATH=/opt/qloop/bin:$PATH HOME=/data TMPDIR=/dev/shm \
    QLOOP_HOST=0.0.0.0 QLOOP_PATHS=/policies QLOOP_STORE=/data/store QLOOP_WORKERS=0 QLOOP_LOG_FORMAT=json
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('QLOOP_PORT', 8000))); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["qloop"]
CMD ["serve"]
