version: "2"

run:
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

    # Imports point one way, as docs/design.md draws them. Each layer lists all that it may take from this module.
    depguard:
      rules:
        cmd:
          files: ["${base-path}/cmd/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/cmd/
            - github.com/lakeferry/lakeferry/bench$
            - github.com/lakeferry/lakeferry/fleet$
            - github.com/lakeferry/lakeferry/loader$
            - github.com/lakeferry/lakeferry/lake$
            - github.com/lakeferry/lakeferry/lake/export$
            - github.com/lakeferry/lakeferry/lake/query$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/term$
            - github.com/lakeferry/lakeferry/internal/pattern$
            - github.com/lakeferry/lakeferry/internal/pg$
            - github.com/lakeferry/lakeferry/internal/extension$
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: the command goes through the public packages }
            - { pkg: github.com/jackc/pgx, desc: the command holds no logic }
            - { pkg: github.com/duckdb, desc: the command holds no logic }
        bench:
          files: ["${base-path}/bench/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/bench/
            - github.com/lakeferry/lakeferry/arrowconv$
            - github.com/lakeferry/lakeferry/loader$
            - github.com/lakeferry/lakeferry/lake$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: bench lies above loader }
        fleet:
          files: ["${base-path}/fleet/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/loader$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/term$
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: fleet lies above loader }
        loader:
          files: ["${base-path}/loader/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/loader/
            - github.com/lakeferry/lakeferry/lake
            - github.com/lakeferry/lakeferry/cdc$
            - github.com/lakeferry/lakeferry/arrowconv$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: loader lies below the command }
        lake:
          files: ["${base-path}/lake/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/lake
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/term$
            - github.com/lakeferry/lakeferry/internal/duck$
            - github.com/lakeferry/lakeferry/internal/pg$
            - github.com/lakeferry/lakeferry/internal/libpq$
            - github.com/lakeferry/lakeferry/internal/awsenv$
            - github.com/lakeferry/lakeferry/internal/store$
            - github.com/lakeferry/lakeferry/internal/extension$
            - github.com/lakeferry/lakeferry/internal/cmem$
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: lake knows no source and no pipeline }
        cdc:
          files: ["${base-path}/cdc/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/arrowconv$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/term$
            - github.com/lakeferry/lakeferry/internal/pg$
            - github.com/lakeferry/lakeferry/internal/pgoutput$
            - github.com/lakeferry/lakeferry/internal/source$
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: cdc knows no lake and no pipeline }
            - { pkg: github.com/duckdb, desc: the source side knows no lake }
        internal:
          files: ["${base-path}/internal/**", "!${base-path}/internal/rig/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakeferry/lakeferry/arrowconv$
            - github.com/lakeferry/lakeferry/fault$
            - github.com/lakeferry/lakeferry/internal/
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: these lie below all that use them }
            - { pkg: github.com/duckdb, desc: only lake and bench link DuckDB }
        lowest:
          files: ["${base-path}/arrowconv/**", "${base-path}/fault/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/jackc/pgx/v5/pgtype
            - github.com/lakeferry/lakeferry/internal/cmem$
          deny:
            - { pkg: github.com/lakeferry/lakeferry, desc: these import nothing else of this module }
            - { pkg: github.com/jackc/pgx, desc: these do no I/O }
            - { pkg: github.com/duckdb, desc: these do no I/O }
            - { pkg: database/sql, desc: these do no I/O }
            - { pkg: net, desc: these do no I/O }
            - { pkg: os, desc: these do no I/O }
        plan:
          files: ["${base-path}/loader/internal/plan/**", "${base-path}/loader/internal/state/**", "${base-path}/loader/internal/kept/**", "${base-path}/loader/internal/history/**", "${base-path}/loader/internal/recast/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/loader/internal/session, desc: it lies above }
            - { pkg: github.com/lakeferry/lakeferry/loader/internal/journal, desc: it lies above }
        steps:
          files: ["${base-path}/loader/internal/session/**", "${base-path}/loader/internal/planner/**", "${base-path}/loader/internal/extract/**", "${base-path}/loader/internal/apply/**", "${base-path}/loader/internal/copier/**", "${base-path}/loader/internal/upkeep/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/loader/internal/run, desc: it lies above }
        libraries:
          files: ["$all", "!**/cmd/**"]
          deny:
            - { pkg: github.com/spf13, desc: flags belong to the command }
            - { pkg: github.com/vbauerster/mpb, desc: the terminal belongs to the command }
        temporal:
          files: ["$all", "!${base-path}/fleet/**", "!$test"]
          deny:
            - { pkg: go.temporal.io, desc: only fleet knows Temporal }
        product:
          files: ["$all", "!${base-path}/internal/rig/**", "!$test"]
          deny:
            - { pkg: github.com/lakeferry/lakeferry/internal/rig, desc: it is for tests }
            - { pkg: testing, desc: the product has no hook for tests }
            - { pkg: github.com/jackc/pglogrepl, desc: "it allocates per column, and serves only as the tests' oracle" }
        test-servers:
          files: ["${base-path}/internal/rig/testenv/**", "${base-path}/internal/rig/pgserver/**"]
          deny:
            - { pkg: github.com/duckdb, desc: linking DuckDB slows every test binary }
            - { pkg: github.com/lakeferry/lakeferry/lake, desc: linking DuckDB slows every test binary }

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (^|/)cmd/|^internal/rig/testenv/|_test\.go$
        text: libraries never
      - linters: [revive]
        path: (^|/)internal/
        text: should have comment
