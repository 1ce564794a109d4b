# From the checkout's root: docker build -f deploy/Dockerfile -t paceline .
# Then: docker run --rm --gpus all -e PACELINE_REQUIRE_GPU=1 --shm-size 2g \
#           -v "$PWD/runs:/work/runs" paceline train ...
FROM python:3.11-slim-bookworm
# torch.compile builds with gcc at run time, and KubeRay's probes use wget.
# Debian keeps only its newest version of each, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libegl1 libgl1 libgl1-mesa-dri libosmesa6 redis-server prometheus rsync wget gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY . /opt/paceline
RUN pip install --no-cache-dir -c /opt/paceline/constraints.txt '/opt/paceline[all]'
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
# GKE mounts NVIDIA's driver there, and does not add it to the loader's paths.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
WORKDIR /work
ENTRYPOINT ["paceline"]
