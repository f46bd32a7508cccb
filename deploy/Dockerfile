# From the top of the checkout: docker build --file deploy/Dockerfile --tag streamcl .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/streamcl
ENV PATH=/opt/streamcl/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
# PyPI's torch brings several GB of CUDA. Once the CPU build is there, pip keeps it.
COPY constraints.txt .
RUN pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN pip install --constraint constraints.txt ".[fleet,http,mqtt]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/streamcl /opt/streamcl
RUN useradd --uid 10001 --user-group --no-create-home streamcl \
    && install --directory --owner streamcl --group streamcl --mode 0700 \
    /var/lib/streamcl /var/cache/streamcl
USER 10001:10001
ENV PATH=/opt/streamcl/bin:$PATH
ENV NUMBA_CACHE_DIR=/var/cache/streamcl
ENV OMP_NUM_THREADS=1
ENV STREAMCL_STATE=/var/lib/streamcl
# The bridge keeps its spool under this.
ENV XDG_STATE_HOME=/var/lib/streamcl
# Beyond loopback the service starts only with keys, or with --insecure.
ENV STREAMCL_LISTEN=tcp://0.0.0.0:5555
ENV STREAMCL_HTTP=0.0.0.0:9555
# Compiles the kernels for the builder's CPU. Another kind of CPU compiles its own at first start.
RUN ["python", "-c", "from streamcl.model import warm_up; warm_up()"]
VOLUME /var/lib/streamcl
EXPOSE 5555 9555
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import http.client, os, sys; port = os.environ['STREAMCL_HTTP'].rpartition(':')[2]; c = http.client.HTTPConnection('127.0.0.1', int(port), timeout=10); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["streamcl"]
CMD ["serve"]
