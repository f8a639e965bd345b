# From the repository's root: docker build --file docker/Dockerfile --target cpu --tag gpupath:cpu .
# For the GPU, say cuda for cpu. The CUDA libraries come as wheels, so both images have the same small base.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
# Compiled kernels go under HOME, which any user may write to, so that --user can match the owner of the data.
ENV HOME=/var/cache/gpupath NUMBA_CACHE_DIR=/var/cache/gpupath/numba
# pyusb reaches USB instruments through libusb, which no wheel brings.
RUN apt-get update && apt-get install --yes --no-install-recommends libusb-1.0-0 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --no-create-home --home-dir "$HOME" gpupath \
    && install -d -m 1777 "$HOME" /results
WORKDIR /results

FROM base AS cpu-libraries
COPY docker/cpu.lock /opt/cpu.lock
RUN pip install --require-hashes --no-deps --only-binary :all: --requirement /opt/cpu.lock

FROM base AS cuda-libraries
COPY docker/cuda.lock /opt/cuda.lock
RUN pip install --require-hashes --no-deps --only-binary :all: --requirement /opt/cuda.lock

FROM cpu-libraries AS wheel
COPY . /src
RUN pip wheel --no-index --no-deps --no-build-isolation --wheel-dir /wheels /src

FROM cuda-libraries AS cuda
COPY --from=wheel /wheels /opt/wheels
# Without --no-deps, so that the build fails if the lock file no longer satisfies pyproject.toml.
RUN pip install --no-index --find-links /opt/wheels "gpupath[formats,cuda13]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
ENTRYPOINT ["gpupath"]
CMD ["--help"]

FROM cpu-libraries AS cpu
COPY --from=wheel /wheels /opt/wheels
RUN pip install --no-index --find-links /opt/wheels "gpupath[formats]"
USER 1000:1000
ENTRYPOINT ["gpupath"]
CMD ["--help"]
