name: wheelyard
services:
  wheelyard:
    build: { context: .., dockerfile: docker/Dockerfile }
    environment:
      WHEELYARD_ADMIN_TOKEN: ${WHEELYARD_ADMIN_TOKEN:?make one with 'openssl rand -hex 24'}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]
    restart: unless-stopped
    # Longer than shutdown-timeout, so that transfers can finish.
    stop_grace_period: 70s
volumes:
  data:
