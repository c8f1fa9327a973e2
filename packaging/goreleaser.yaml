# For `make dist`, which fills in the targets.
version: 2
project_name: reaper

builds:
  - &binary
    id: reaper
    main: ./cmd/reaper
    binary: reaper
    targets: [TARGETS]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
  - {<<: *binary, id: docker, main: ./cmd/reaper-plugin-docker, binary: reaper-plugin-docker}
  - {<<: *binary, id: kubernetes, main: ./cmd/reaper-plugin-kubernetes, binary: reaper-plugin-kubernetes}
  - {<<: *binary, id: msb, main: ./cmd/reaper-plugin-msb, binary: reaper-plugin-msb}
  - {<<: *binary, id: process, main: ./cmd/reaper-plugin-process, binary: reaper-plugin-process}
  - {<<: *binary, id: remote-api, main: ./cmd/reaper-plugin-remote-api, binary: reaper-plugin-remote-api}

archives:
  - wrap_in_directory: true
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - CONTRIBUTING.md
      - docs/**
      - examples/reaper.service
      - {src: .build/completions/*, dst: completions}

nfpms:
  - formats: [deb]
    description: Remove the containers, Kubernetes objects, microVMs, hosted sandboxes and processes that a dead process left running.
    homepage: https://github.com/reaper/reaper
    maintainer: The reaper maintainers
    license: Apache-2.0
    section: devel
    contents:
      - {src: .build/completions/reaper.bash, dst: /usr/share/bash-completion/completions/reaper}
      - {src: .build/completions/reaper.zsh, dst: /usr/share/zsh/vendor-completions/_reaper}
      - {src: .build/completions/reaper.fish, dst: /usr/share/fish/vendor_completions.d/reaper.fish}
      # Not installed as a unit, since its backends have to be filled in.
      - {src: examples/reaper.service, dst: /usr/share/doc/reaper/examples/reaper.service}
      - {src: README.md, dst: /usr/share/doc/reaper/README.md}
      - {src: docs, dst: /usr/share/doc/reaper/docs, type: tree}
      - {src: LICENSE, dst: /usr/share/doc/reaper/copyright}

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}-snapshot.{{ .Env.COMMIT }}"

changelog:
  disable: true
