#!/bin/bash
# The race detector, on the packages whose goroutines share state in one process.
set -euo pipefail
CGO_ENABLED=1 go test -race -count=1 -parallel 6 -short ./core/... ./sdk/plugin ./internal/contain ./internal/pump ./plugins/remote-api ./plugins/docker
