# uv, which the other builds mount and do not keep.
ARG BASE
FROM ${BASE}
ARG PYTHON
RUN --mount=type=secret,id=ca \
    if [ -f /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && "${PYTHON}" -m venv /opt/installer \
    && /opt/installer/bin/pip install --quiet --no-cache-dir --no-compile uv==0.14.1
