# A scheduler and CPU workers on one machine. See docs/how-to/clusters.md.
name: gpupath

x-service: &service
  image: gpupath:cpu
  pull_policy: never
  user: ${GPUPATH_USER:-1000:1000}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - type: bind
      source: ${GPUPATH_DATA:?the folder of the specimens and the model, as an absolute path}
      target: /data
      read_only: true
    - type: bind
      source: ${GPUPATH_RESULTS:?a folder for the results, as an absolute path}
      target: /results
    - kernels:/var/cache/gpupath

services:
  scheduler:
    <<: *service
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
    entrypoint: [dask, scheduler]
    command: [--host, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8787)).close()"]
      interval: 5s
      start_period: 30s

  worker:
    <<: *service
    entrypoint: [dask, worker]
    command: ["tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-dashboard]
    deploy:
      replicas: ${GPUPATH_WORKERS:-2}
    restart: unless-stopped
    depends_on: &after-scheduler
      scheduler:
        condition: service_healthy

  gpupath:
    <<: *service
    profiles: [command]
    depends_on: *after-scheduler

networks:
  # Whoever reaches a Dask scheduler can run code on its workers. No port is published, and nothing is routed out.
  default:
    internal: true

volumes:
  kernels:
