# The whole pipeline beside an existing Wildfire server. See docs/deployment.md.
#   cp deploy/compose.env.example .env    # and fill it in
#   docker compose up --detach --build --wait
name: wfarchive

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-role: &role
  <<: *service
  build: {context: ., dockerfile: deploy/Dockerfile, target: slim}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # A role takes up to 29 s to store its last batch.
  stop_grace_period: 40s
  extra_hosts: ["host.docker.internal:host-gateway"]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8088/api/health/ready"]
    <<: &pace {interval: 10s, timeout: 8s, retries: 6, start_period: 90s}
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}
    redis: {condition: service_healthy}

x-settings: &settings
  WFARCHIVE_STREAM_URL: kafka://kafka:9092/wfchat
  WFARCHIVE_CLICKHOUSE_URL: clickhouse://wfarchive:${CLICKHOUSE_PASSWORD:?set it in .env}@clickhouse:9000/wfarchive
  WFARCHIVE_MEDIA_URL: file:///var/lib/wfarchive/media

services:
  ingest:
    <<: *role
    command: [ingest]
    environment:
      <<: *settings
      WFARCHIVE_SOURCE_URL: ${SOURCE_URL:?set it in .env}
      WFARCHIVE_DIRECTORY_URL: ${DIRECTORY_URL:-}

  sink:
    <<: *role
    command: [sink]
    volumes: ["media:/var/lib/wfarchive"]
    environment:
      <<: *settings
      WFARCHIVE_MEDIA_FROM: ${MEDIA_FROM:-}
      WFARCHIVE_SEAL_KEY: ${SEAL_KEY:-}

  query:
    <<: *role
    command: [query]
    volumes: ["media:/var/lib/wfarchive:ro"]
    environment:
      <<: *settings
      WFARCHIVE_SEAL_KEY: ${SEAL_KEY:-}
      WFARCHIVE_PUBLIC_URL: ${PUBLIC_URL:-}
      WFARCHIVE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
      WFARCHIVE_IM_ADMIN_URL: ${IM_ADMIN_URL:?set it in .env}
      WFARCHIVE_IM_SECRET: ${IM_SECRET:?set it in .env}
      WFARCHIVE_ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8088:8088"]

  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      <<: *pace
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: wfarchive
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: {nofile: 262144}
    stop_grace_period: 2m
    healthcheck:
      <<: *pace
      # By its name, since the image's first start listens on loopback alone for a while.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]

  redis:
    <<: *service
    image: redis:8.8
    # A cache of message text: bounded, and never written to disk.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}", --save, "", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *pace
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    networks: [default, monitoring]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *pace
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/wfarchive.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    # Apart from Kafka, which has no password here.
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *pace
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]

networks:
  monitoring:

volumes:
  media:
  kafka:
  clickhouse:
  prometheus:
  grafana:
