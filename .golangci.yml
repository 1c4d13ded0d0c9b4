version: "2"

run:
  build-tags: [interop]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^os\.(Create|CreateTemp|Mkdir|MkdirAll|MkdirTemp|Open|OpenFile|ReadDir|ReadFile|Remove|RemoveAll|Rename|WriteFile)$
          msg: the server reaches the disk only through store.FS
    # The layers of docs/architecture.md, top first. Each may import only those below it.
    depguard:
      rules:
        drivers:
          files: ["**/internal/**", "!$test", "!**/internal/store/local/**", "!**/*test/*.go"]
          deny:
            - {pkg: weir/internal/store/local, desc: only cmd/ chooses drivers}
        server:
          files: ["**/internal/server/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: &project [{pkg: weir/, desc: imports point down the layers}]
          allow: [weir/internal/server, weir/internal/gateway, weir/internal/pipeline, weir/internal/table, weir/internal/broker, weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        gateway:
          files: ["**/internal/gateway/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/gateway, weir/internal/pipeline, weir/internal/table, weir/internal/broker, weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        pipeline:
          files: ["**/internal/pipeline/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/pipeline, weir/internal/table, weir/internal/broker, weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        table:
          files: ["**/internal/table/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/table, weir/internal/broker, weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        broker:
          files: ["**/internal/broker/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/broker, weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        sql:
          files: ["**/internal/sql/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/sql, weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        format:
          files: ["**/internal/format/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/format, weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        vector:
          files: ["**/internal/vector/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/vector, weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        access:
          files: ["**/internal/access/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/access, weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        catalog:
          files: ["**/internal/catalog/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/catalog, weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        log:
          files: ["**/internal/log/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/log, weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        store:
          files: ["**/internal/store/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/store, weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        message:
          files: ["**/internal/message/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/message, weir/internal/spec, weir/internal/sample, weir/internal/fault]
        spec:
          files: ["**/internal/spec/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/spec, weir/internal/sample, weir/internal/fault]
        sample:
          files: ["**/internal/sample/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/sample, weir/internal/fault]
        fault:
          files: ["**/internal/fault/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: *project
          allow: [weir/internal/fault]
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (_test\.go|^(bench|interop|cmd|internal/cli|internal/store)/|test/)

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [weir]
