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
RUN useradd --uid 10001 qloop && install -d -o qloop /data /policies
USER 10001
WORKDIR /data
ENV PATH=/opt/qloop/bin:$PATH QLOOP_HOST=0.0.0.0 QLOOP_STORE=/data/store QLOOP_PATHS=/policies
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["qloop"]
CMD ["serve"]
