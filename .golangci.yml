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
