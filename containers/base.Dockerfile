# What every image shares. BASE is any Debian image with the program PYTHON, its venv module and libstdc++.
ARG BASE
FROM ${BASE}
ARG PYTHON
# Each datum is a new process on a read-only disk, so all bytecode is compiled beforehand.
RUN "${PYTHON}" -m venv --without-pip /opt/venv \
    && useradd --uid 1000 --home-dir /tmp --no-create-home slideline \
    && "${PYTHON}" -m compileall -q -x '/(tests?|idlelib|site-packages|tkinter)/' \
        "$("${PYTHON}" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin \
    HOME=/tmp \
    PYTHONPATH=/app \
    PYTHONUNBUFFERED=1
WORKDIR /tmp
