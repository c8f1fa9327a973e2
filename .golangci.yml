version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      rules:
        contract:
          list-mode: strict
          files: ["${base-path}/sdk/*.go", "!$test"]
          allow: [$gostd]
        core:
          files: ["${base-path}/core/**", "!$test"]
          deny:
            - {pkg: github.com/reaper/reaper/plugins, desc: core imports no plugin}
            - {pkg: github.com/reaper/reaper/cmd, desc: imports run from cmd to core}
        postgres:
          files: ["${base-path}/core/**", "!${base-path}/core/ledger/postgres/**", "!$test"]
          deny:
            - {pkg: github.com/jackc/pgx, desc: embedders link pgx only by choice}
            - {pkg: github.com/reaper/reaper/core/ledger/postgres, desc: embedders link pgx only by choice}
        plugins:
          files: ["${base-path}/plugins/**", "${base-path}/sdk/**", "${base-path}/internal/contain/**", "!$test"]
          deny:
            - {pkg: github.com/reaper/reaper/core, desc: plugins and the SDK import no core}
  exclusions:
    generated: strict
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
