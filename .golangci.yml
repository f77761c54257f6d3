version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
    - zerologlint
  settings:
    depguard:
      rules:
        ingest:
          files: ["**/ingest/**", "!$test"]
          deny:
            - { pkg: wfarchive/sink, desc: stages meet only through the stream }
            - { pkg: wfarchive/query, desc: stages meet only through the stream }
        decoding:
          files: ["**/ingest/mysql/binlog/*", "**/ingest/mysql/sqltext/*", "!$test"]
          deny:
            - { pkg: wfarchive, desc: the binary log and SQL text know nothing of Wildfire }
        sink:
          files: ["**/sink/**", "!$test"]
          deny:
            - { pkg: wfarchive/ingest, desc: stages meet only through the stream }
            - { pkg: wfarchive/query, desc: stages meet only through ClickHouse }
        query:
          files: ["**/query/**", "!$test"]
          deny:
            - { pkg: wfarchive/ingest, desc: stages meet only through ClickHouse }
            - { pkg: wfarchive/sink, desc: stages meet only through ClickHouse }
        # The sink and the packages that it is built on.
        no-http:
          files:
            - "!$test"
            - "**/sink/**"
            - "**/schema/**"
            - "**/internal/{archive,deletes,disk,ledger,stream}/**"
            - "**/internal/{batching,clickhouse,conversation,durable,fault,parts,progress,serverurl,stage}/**"
          deny:
            - { pkg: github.com/gofiber, desc: routes belong under query }
            - { pkg: wfarchive/internal/web, desc: routes belong under query }
            - { pkg: wfarchive/internal/monitor, desc: it links the web server }
        # What two stages share must not bring in a third.
        shared:
          files: ["!$test", "**/schema/**", "**/internal/{archive,auditlog,conversation,deletes,disk,ledger,stream}/**"]
          deny:
            - { pkg: wfarchive/ingest, desc: the stages are built on this package }
            - { pkg: wfarchive/sink, desc: the stages are built on this package }
            - { pkg: wfarchive/query, desc: the stages are built on this package }
        product:
          files: ["$all", "!$test", "!**/internal/dev/**", "!**/cmd/{bench,devstack}/**", "!**/e2e/**"]
          deny:
            - { pkg: wfarchive/internal/dev, desc: the product never links its tooling }
        # Plumbing knows nothing of messages. Of this module, it may import only other plumbing.
        plumbing:
          files:
            - "!$test"
            - "**/internal/{batching,clickhouse,config,durable,fault,localcache,localtime,progress,serverurl,stage,web}/**"
          list-mode: lax
          deny:
            - { pkg: wfarchive/, desc: plumbing never imports the domain }
          allow:
            - wfarchive/internal/batching
            - wfarchive/internal/clickhouse
            - wfarchive/internal/durable
            - wfarchive/internal/fault
            - wfarchive/internal/localtime
            - wfarchive/internal/progress
            - wfarchive/internal/serverurl
            - wfarchive/internal/stage
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB,*testing.B" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
    usetesting:
      # Clean-up functions run after t.Context is cancelled.
      context-background: false
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
