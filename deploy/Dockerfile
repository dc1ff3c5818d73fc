# From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t powderd:cuda .
#   docker build -f deploy/Dockerfile -t powderd:cpu --build-arg BACKEND=cpu .
#
# With --build-context packages=build/dist it takes the .deb that is there, and compiles nothing.
# BASE is any Debian or Ubuntu.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-pip
WORKDIR /src
COPY . .
ARG BACKEND=cuda
RUN ./run package -DPOWDERD_CUDA="$(test "$BACKEND" = cpu && echo OFF || echo ON)"

FROM scratch AS packages
COPY --from=build /src/build/dist /

# The container engine supplies the driver, so the image needs nothing from NVIDIA.
FROM ${BASE}
RUN --mount=type=bind,from=packages,target=/packages \
    apt-get update && apt-get install --yes /packages/powderd_*.deb && rm -rf /var/lib/apt/lists/*
COPY --chmod=644 deploy/docker/powderd.toml /etc/powderd/
USER 10001:10001
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV POWDERD_CONFIG=/etc/powderd/powderd.toml
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["powder", "status", "--server", "127.0.0.1:50051"]
ENTRYPOINT ["powderd"]
