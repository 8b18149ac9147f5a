version: "2"

run:
  timeout: 10m
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming

    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^fmt\.Print(f|ln)?$
          msg: libraries never print
        - pattern: ^(os\.Exit|log\.Fatal(f|ln)?)$
          msg: libraries never exit
        - pattern: ^signal\.Notify(Context)?$
          msg: libraries never catch signals
        - pattern: ^testing\.\w+\.Skip(f|Now)?$
          msg: a test that cannot run must fail

    # Imports point one way: cmd → {bench, fleet} → loader → {cdc, lake, internal/source, loader/internal/verify} → arrowconv.
    depguard:
      rules:
        cmd:
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/cdc, desc: the command goes through loader }
            - { pkg: github.com/lakeferry/lakeferry/arrowconv, desc: the command goes through loader }
            - { pkg: github.com/lakeferry/lakeferry/internal/source, desc: the command goes through loader }
            - { pkg: github.com/lakeferry/lakeferry/loader/internal/verify, desc: the command goes through loader }
            - { pkg: github.com/jackc/pgx, desc: the command holds no logic }
            - { pkg: github.com/duckdb, desc: the command holds no logic }
        libraries:
          files: ["$all", "!**/cmd/**"]
          deny:
            - { pkg: github.com/spf13, desc: flags belong to the command }
            - { pkg: github.com/vbauerster/mpb, desc: the terminal belongs to the command }
        below-bench:
          files: ["$all", "!**/cmd/**", "!${base-path}/bench/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/bench, desc: only commands use bench }
            - { pkg: github.com/lakeferry/lakeferry/internal/rig/pgserver, desc: the product starts no server }
        below-loader:
          files: ["$all", "!**/cmd/**", "!${base-path}/bench/**", "!${base-path}/fleet/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/loader, desc: "only commands, bench and fleet use loader" }
            - { pkg: github.com/lakeferry/lakeferry/fleet, desc: only commands use fleet }
        temporal:
          files: ["$all", "!${base-path}/fleet/**", "!$test"]
          deny:
            - { pkg: go.temporal.io, desc: only fleet knows Temporal }
        lake:
          files: ["${base-path}/lake/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/cdc, desc: lake knows no source }
            - { pkg: github.com/lakeferry/lakeferry/internal/source, desc: lake knows no source }
            - { pkg: github.com/lakeferry/lakeferry/loader/internal/verify, desc: lake knows no source }
            - { pkg: github.com/lakeferry/lakeferry/internal/pgoutput, desc: lake knows no source }
        source:
          files: ["${base-path}/cdc/**", "${base-path}/internal/source/**", "${base-path}/internal/pgoutput/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/lake, desc: the source side knows no lake }
            - { pkg: github.com/duckdb, desc: the source side knows no lake }
        arrowconv:
          files: ["${base-path}/arrowconv/**", "!$test"]
          list-mode: lax
          allow: [github.com/jackc/pgx/v5/pgtype, github.com/lakeferry/lakeferry/arrowconv]
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: arrowconv is the lowest layer }
            - { pkg: github.com/jackc/pgx, desc: arrowconv does no I/O }
            - { pkg: github.com/duckdb, desc: arrowconv does no I/O }
            - { pkg: database/sql, desc: arrowconv does no I/O }
            - { pkg: net, desc: arrowconv does no I/O }
            - { pkg: os, desc: arrowconv does no I/O }
        test-only:
          files: ["$all", "!$test", "!${base-path}/internal/rig/testenv/**"]
          deny:
            - { pkg: github.com/jackc/pglogrepl, desc: "it allocates per column, and serves only as the tests' oracle" }
            - { pkg: github.com/lakeferry/lakeferry/internal/rig/testenv, desc: it is for tests }
            - { pkg: github.com/lakeferry/lakeferry/internal/rig/oracle, desc: it is for tests }
        test-servers:
          files: ["${base-path}/internal/rig/testenv/**", "${base-path}/internal/rig/pgserver/**", "${base-path}/internal/extension/**"]
          deny:
            - { pkg: github.com/duckdb, desc: linking DuckDB slows every test binary }
            - { pkg: github.com/lakeferry/lakeferry/lake, desc: linking DuckDB slows every test binary }

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (^|/)cmd/|^internal/rig/testenv/|_test\.go$
        text: libraries never
      - linters: [depguard]
        path: ^internal/rig/(testenv|oracle)/
        text: the product starts no server|it is for tests
      - linters: [revive]
        path: ^internal/
        text: should have comment
