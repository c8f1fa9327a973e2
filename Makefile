export CGO_ENABLED := 0

.PHONY: build demo test proto

build:
	go build -trimpath -ldflags='-s -w' -o bin/ ./cmd/...

demo: build
	go run ./internal/demo bin

test:
	go test -count=1 ./...

# Needs buf on PATH.
proto:
	cd sdk/plugin && buf generate
