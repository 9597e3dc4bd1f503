version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    # The layers of docs/architecture.md: each imports only from those below it.
    depguard:
      rules:
        listeners:
          files: ["${base-path}/api/**", "${base-path}/internal/source/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
        orchestrator:
          files: ["${base-path}/orchestrator/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
        stages:
          files: ["${base-path}/stages/**", "${base-path}/internal/device/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
        rules:
          files: ["${base-path}/rules/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
        runtime:
          files: ["${base-path}/runtime/**", "${base-path}/tracelog/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
            - pkg: github.com/millrace/millrace/rules
        services:
          files: ["${base-path}/internal/ingress/**", "${base-path}/internal/telemetry/**", "${base-path}/internal/entity/**", "${base-path}/internal/alarm/**", "${base-path}/internal/action/**", "${base-path}/internal/auth/**", "${base-path}/internal/audit/**", "${base-path}/internal/setup/**", "${base-path}/internal/attribute/**", "${base-path}/internal/relation/**", "${base-path}/internal/logbook/**", "${base-path}/internal/readings/**", "${base-path}/internal/query/**", "${base-path}/internal/bulk/**", "${base-path}/internal/platform/**", "${base-path}/internal/rpc/**", "${base-path}/internal/activity/**", "${base-path}/internal/provision/**", "${base-path}/internal/ota/**", "${base-path}/internal/tenantconfig/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
            - pkg: github.com/millrace/millrace/rules
            - pkg: github.com/millrace/millrace/runtime
            - pkg: github.com/millrace/millrace/tracelog
        mechanisms:
          files: ["${base-path}/internal/outbox/**", "${base-path}/internal/payload/**", "${base-path}/internal/fieldbus/**", "${base-path}/internal/topic/**", "${base-path}/internal/mqttwire/**", "${base-path}/internal/health/**", "${base-path}/internal/live/**", "${base-path}/internal/event/**", "${base-path}/internal/predicate/**", "${base-path}/internal/ratelimit/**", "${base-path}/internal/sheet/**", "${base-path}/internal/yamljson/**", "${base-path}/internal/listen/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
            - pkg: github.com/millrace/millrace/rules
            - pkg: github.com/millrace/millrace/runtime
            - pkg: github.com/millrace/millrace/tracelog
            - pkg: github.com/millrace/millrace/internal/ingress
            - pkg: github.com/millrace/millrace/internal/telemetry
            - pkg: github.com/millrace/millrace/internal/entity
            - pkg: github.com/millrace/millrace/internal/alarm
            - pkg: github.com/millrace/millrace/internal/action
            - pkg: github.com/millrace/millrace/internal/auth
            - pkg: github.com/millrace/millrace/internal/audit
            - pkg: github.com/millrace/millrace/internal/setup
            - pkg: github.com/millrace/millrace/internal/attribute
            - pkg: github.com/millrace/millrace/internal/relation
            - pkg: github.com/millrace/millrace/internal/logbook
            - pkg: github.com/millrace/millrace/internal/readings
            - pkg: github.com/millrace/millrace/internal/query
            - pkg: github.com/millrace/millrace/internal/bulk
            - pkg: github.com/millrace/millrace/internal/platform
            - pkg: github.com/millrace/millrace/internal/rpc
            - pkg: github.com/millrace/millrace/internal/activity
            - pkg: github.com/millrace/millrace/internal/provision
            - pkg: github.com/millrace/millrace/internal/ota
            - pkg: github.com/millrace/millrace/internal/tenantconfig
        stores:
          files: ["${base-path}/internal/journal/**", "${base-path}/internal/series/**", "${base-path}/internal/latest/**", "${base-path}/internal/archive/**", "${base-path}/internal/db/**", "${base-path}/internal/pebbledb/**", "${base-path}/internal/wire/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
            - pkg: github.com/millrace/millrace/rules
            - pkg: github.com/millrace/millrace/runtime
            - pkg: github.com/millrace/millrace/tracelog
            - pkg: github.com/millrace/millrace/internal/ingress
            - pkg: github.com/millrace/millrace/internal/telemetry
            - pkg: github.com/millrace/millrace/internal/entity
            - pkg: github.com/millrace/millrace/internal/alarm
            - pkg: github.com/millrace/millrace/internal/action
            - pkg: github.com/millrace/millrace/internal/auth
            - pkg: github.com/millrace/millrace/internal/audit
            - pkg: github.com/millrace/millrace/internal/setup
            - pkg: github.com/millrace/millrace/internal/attribute
            - pkg: github.com/millrace/millrace/internal/relation
            - pkg: github.com/millrace/millrace/internal/logbook
            - pkg: github.com/millrace/millrace/internal/readings
            - pkg: github.com/millrace/millrace/internal/query
            - pkg: github.com/millrace/millrace/internal/bulk
            - pkg: github.com/millrace/millrace/internal/platform
            - pkg: github.com/millrace/millrace/internal/rpc
            - pkg: github.com/millrace/millrace/internal/activity
            - pkg: github.com/millrace/millrace/internal/provision
            - pkg: github.com/millrace/millrace/internal/ota
            - pkg: github.com/millrace/millrace/internal/tenantconfig
            - pkg: github.com/millrace/millrace/internal/outbox
            - pkg: github.com/millrace/millrace/internal/payload
            - pkg: github.com/millrace/millrace/internal/fieldbus
            - pkg: github.com/millrace/millrace/internal/topic
            - pkg: github.com/millrace/millrace/internal/mqttwire
            - pkg: github.com/millrace/millrace/internal/health
            - pkg: github.com/millrace/millrace/internal/live
            - pkg: github.com/millrace/millrace/internal/event
            - pkg: github.com/millrace/millrace/internal/predicate
            - pkg: github.com/millrace/millrace/internal/ratelimit
            - pkg: github.com/millrace/millrace/internal/sheet
            - pkg: github.com/millrace/millrace/internal/yamljson
            - pkg: github.com/millrace/millrace/internal/listen
        types:
          files: ["${base-path}/internal/report/**", "${base-path}/internal/model/**", "${base-path}/internal/durable/**", "${base-path}/sql/**"]
          deny:
            - pkg: github.com/millrace/millrace/cmd
            - pkg: github.com/millrace/millrace/internal/app
            - pkg: github.com/millrace/millrace/api
            - pkg: github.com/millrace/millrace/internal/source
            - pkg: github.com/millrace/millrace/orchestrator
            - pkg: github.com/millrace/millrace/stages
            - pkg: github.com/millrace/millrace/internal/device
            - pkg: github.com/millrace/millrace/rules
            - pkg: github.com/millrace/millrace/runtime
            - pkg: github.com/millrace/millrace/tracelog
            - pkg: github.com/millrace/millrace/internal/ingress
            - pkg: github.com/millrace/millrace/internal/telemetry
            - pkg: github.com/millrace/millrace/internal/entity
            - pkg: github.com/millrace/millrace/internal/alarm
            - pkg: github.com/millrace/millrace/internal/action
            - pkg: github.com/millrace/millrace/internal/auth
            - pkg: github.com/millrace/millrace/internal/audit
            - pkg: github.com/millrace/millrace/internal/setup
            - pkg: github.com/millrace/millrace/internal/attribute
            - pkg: github.com/millrace/millrace/internal/relation
            - pkg: github.com/millrace/millrace/internal/logbook
            - pkg: github.com/millrace/millrace/internal/readings
            - pkg: github.com/millrace/millrace/internal/query
            - pkg: github.com/millrace/millrace/internal/bulk
            - pkg: github.com/millrace/millrace/internal/platform
            - pkg: github.com/millrace/millrace/internal/rpc
            - pkg: github.com/millrace/millrace/internal/activity
            - pkg: github.com/millrace/millrace/internal/provision
            - pkg: github.com/millrace/millrace/internal/ota
            - pkg: github.com/millrace/millrace/internal/tenantconfig
            - pkg: github.com/millrace/millrace/internal/outbox
            - pkg: github.com/millrace/millrace/internal/payload
            - pkg: github.com/millrace/millrace/internal/fieldbus
            - pkg: github.com/millrace/millrace/internal/topic
            - pkg: github.com/millrace/millrace/internal/mqttwire
            - pkg: github.com/millrace/millrace/internal/health
            - pkg: github.com/millrace/millrace/internal/live
            - pkg: github.com/millrace/millrace/internal/event
            - pkg: github.com/millrace/millrace/internal/predicate
            - pkg: github.com/millrace/millrace/internal/ratelimit
            - pkg: github.com/millrace/millrace/internal/sheet
            - pkg: github.com/millrace/millrace/internal/yamljson
            - pkg: github.com/millrace/millrace/internal/listen
            - pkg: github.com/millrace/millrace/internal/journal
            - pkg: github.com/millrace/millrace/internal/series
            - pkg: github.com/millrace/millrace/internal/latest
            - pkg: github.com/millrace/millrace/internal/archive
            - pkg: github.com/millrace/millrace/internal/db
            - pkg: github.com/millrace/millrace/internal/pebbledb
            - pkg: github.com/millrace/millrace/internal/wire
        backends:
          files: ["$all", "!${base-path}/cmd/**", "!**/dbtest/**", "!**/platformtest/**"]
          deny:
            - pkg: github.com/millrace/millrace/internal/db/sqlite
            - pkg: github.com/millrace/millrace/internal/db/postgres
            - pkg: github.com/millrace/millrace/internal/series/influxseries
            - pkg: github.com/millrace/millrace/internal/latest/redislatest
            - pkg: github.com/millrace/millrace/internal/archive/mongoarchive
            - pkg: github.com/millrace/millrace/internal/journal/pebblejournal
            - pkg: github.com/millrace/millrace/internal/series/pebbleseries
            - pkg: github.com/millrace/millrace/internal/latest/pebblelatest
            - pkg: github.com/millrace/millrace/internal/archive/parquetarchive
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [depguard, unparam]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/millrace/millrace]
