#!/bin/bash
# The race detector, on the packages whose goroutines share state in one process.
set -euo pipefail
# This is also the short pass on Docker 20.10, with its classic image store, and on Podman 4.
export CGO_ENABLED=1 PATH=${OLD_ENGINES_PATH:-$PATH}
packages=(./core ./core/ledger/... ./core/internal/dispatch ./sdk/plugin ./internal/pump ./plugins/docker ./plugins/remote-api)
flags=(-race '-gcflags=all=-l -dwarf=false')
GOGC=400 go build "${flags[@]}" "${packages[@]}"
# What is left out reads a million items in one goroutine.
go test "${flags[@]}" -vet=off -count=1 -parallel 6 -short -skip FreshCursorsForEver "${packages[@]}"
