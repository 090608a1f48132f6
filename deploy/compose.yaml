# Three replicas on PostgreSQL behind nginx, at localhost:8080. See docs/deployment.md.

x-replica: &replica
  image: qloop
  read_only: true
  restart: unless-stopped
  stop_grace_period: 15s
  environment:
    QLOOP_STORE: postgresql://qloop:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/qloop
    QLOOP_ADMIN_KEY: ${QLOOP_ADMIN_KEY:?set it to 16 or more random characters}
    QLOOP_WORKERS: "1"
  volumes:
    - ../policies:/policies:ro

services:
  # One builds, since several that write one tag at once can fail.
  replica-1:
    <<: *replica
    build: ..
    pull_policy: build
    depends_on:
      postgres:
        condition: service_healthy

  replica-2: &further-replica
    <<: *replica
    pull_policy: never
    depends_on: [replica-1]

  replica-3: *further-replica

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: qloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, localhost, -U, qloop]
      interval: 2s
      retries: 30

  nginx:
    image: nginx:stable
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on: [replica-1, replica-2, replica-3]

volumes:
  store:
