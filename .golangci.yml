version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, forbidigo, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: the time is a fact}
        - {pattern: '^(ledger\.(NewFiles|Files|Store)|liveness\.(NewProbe.*|Probe)|sdk\.Backend|journal\.(Journal|Folder)|fmt\.(Print|Fprint|Scan).*)$', msg: decide reads and writes nothing}
    depguard:
      rules:
        decide:
          list-mode: strict
          files: ["${base-path}/core/internal/decide/*.go", "!$test"]
          allow:
            - cmp$
            - fmt$
            - slices$
            - strconv$
            - strings$
            - time$
            - github.com/reaper/reaper/core/ledger$
            - github.com/reaper/reaper/core/liveness$
            - github.com/reaper/reaper/internal/journal$
            - github.com/reaper/reaper/sdk$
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
        rigs:
          files: ["!$test", "!${base-path}/internal/test/**", "!${base-path}/core/ledger/internal/contract/**"]
          deny:
            - {pkg: github.com/reaper/reaper/internal/test, desc: only tests import the rigs}
        kubernetes:
          files: ["${base-path}/plugins/kubernetes/**", "${base-path}/cmd/reaper-plugin-kubernetes/**", "!$test"]
          deny:
            - {pkg: github.com/reaper/reaper/internal, desc: it uses only what a third party can}
        plugins:
          files: ["${base-path}/plugins/**", "${base-path}/sdk/**", "${base-path}/internal/contain/**", "!$test"]
          deny:
            - {pkg: github.com/reaper/reaper/core, desc: plugins and the SDK import no core}
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: ^core/internal/decide/}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
