export CGO_ENABLED := 0
export GOFLAGS += -trimpath

GORELEASER ?= $(or $(shell command -v goreleaser),go run github.com/goreleaser/goreleaser/v2@v2.11.2)
TARGETS ?= linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64
BENCH ?= .
ROUNDS ?= 5
CORES ?= $(shell getconf _NPROCESSORS_ONLN 2>/dev/null || echo 2)
SEED ?= $(shell date +%s)
BUILD := go build -ldflags='-s -w' -o bin/

.PHONY: build demo test torture bench dist proto

build:
	$(BUILD) ./cmd/...

# Without the Kubernetes plugin, which it does not use and which is slow to compile.
demo:
	$(BUILD) $(filter-out %-kubernetes,$(wildcard ./cmd/*))
	go run ./internal/demo bin

# Most tests wait on other processes, so more run at once than there are cores. Many more would starve their servers.
# The linter vets.
test:
	go test -count=1 -vet=off -p $$(($(CORES) + 1)) -parallel 3 ./...

torture:
	go test -count=1 -v -timeout 2h ./core/internal/sim -run TestSeeds -seeds 5000 -first $(SEED)
	go test -count=1 -v -timeout 2h ./e2e/torture -kills 10000 -docker-kills 300 -seed $(SEED)

# One package at a time, so that no benchmark shares the machine.
bench:
	go test -p 1 -timeout 2h -run '^$$' -bench '$(BENCH)' -benchtime $(ROUNDS)x ./e2e/bench ./e2e/kubernetes ./e2e/testcontainers
	go test -p 1 -timeout 2h -run '^$$' -bench '$(BENCH)' -benchtime 3s $$(go list ./... | grep -v -e /e2e/bench -e /e2e/kubernetes -e /e2e/testcontainers)

# A commit with a tag gets its version, and any other is a snapshot. Nothing is published.
dist:
	mkdir -p .build/completions
	for shell in bash zsh fish; do go run ./cmd/reaper completion $$shell >.build/completions/reaper.$$shell || exit; done
	sed 's/TARGETS/$(TARGETS)/' packaging/goreleaser.yaml >.build/goreleaser.yaml
	COMMIT=$$(git rev-parse --short HEAD) $(GORELEASER) release --config .build/goreleaser.yaml --clean --skip publish $(if $(shell git tag --points-at HEAD),,--snapshot)

# Needs buf on PATH.
proto:
	cd sdk/plugin && buf generate
