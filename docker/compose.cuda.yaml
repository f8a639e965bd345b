# On top of compose.yaml: the CUDA image throughout, and one container that starts a worker for each GPU.
services:
  scheduler:
    image: gpupath:cuda
    build:
      target: cuda

  gpupath:
    image: gpupath:cuda

  worker:
    image: gpupath:cuda
    entrypoint: [dask, cuda, worker]
    command: ["tcp://scheduler:8786", --nthreads, "4", --memory-limit, "0", --no-dashboard]
    environment:
      GPUPATH_THREADS: ${GPUPATH_THREADS:-4}
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
