# Millrace with all four servers. Only Millrace's ports leave the stack.
#
#   export STACK_PASSWORD=$(openssl rand -hex 16)    # keep it: the servers store it at their first start
#   docker compose -f docs/compose.yaml up
name: millrace

services:
  millrace:
    build: ..
    restart: unless-stopped
    # Remove 127.0.0.1 to open a port to the network.
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:1883:1883"]
    volumes: ["millrace:/data"]
    environment:
      MILLRACE_POSTGRES: postgres://millrace:${STACK_PASSWORD:?set STACK_PASSWORD to letters and digits}@postgres/millrace
      MILLRACE_INFLUX: http://influxdb:8086
      MILLRACE_INFLUX_TOKEN: millrace:${STACK_PASSWORD}
      MILLRACE_REDIS: redis://:${STACK_PASSWORD}@redis:6379
      MILLRACE_MONGO: mongodb://millrace:${STACK_PASSWORD}@mongodb/millrace?authSource=admin
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: millrace
      POSTGRES_PASSWORD: ${STACK_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, millrace]
      interval: 2s
      retries: 30

  influxdb:
    image: influxdb:1.8
    restart: unless-stopped
    volumes: ["influxdb:/var/lib/influxdb"]
    environment:
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_ADMIN_USER: millrace
      INFLUXDB_ADMIN_PASSWORD: ${STACK_PASSWORD}

  redis:
    image: redis:7
    restart: unless-stopped
    # Millrace fills it again after a restart.
    command: [redis-server, --save, "", --requirepass, "${STACK_PASSWORD}"]

  mongodb:
    image: mongo:8
    restart: unless-stopped
    volumes: ["mongodb:/data/db"]
    environment:
      MONGO_INITDB_ROOT_USERNAME: millrace
      MONGO_INITDB_ROOT_PASSWORD: ${STACK_PASSWORD}

volumes:
  millrace:
  postgres:
  influxdb:
  mongodb:
