#!/bin/bash
# Installs reaper in each way that a user can, outside the checkout, and reaps with each.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
checkout=$PWD

await() {
	for _ in $(seq 600); do
		! "$@" || return 0
		sleep 0.1
	done
	echo "waited in vain for: $*" >&2
	return 1
}

is_gone() { ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# Only the process plugin beside reaper can end the tree here: there is no watchdog.
reaps() (
	cd "$(mktemp -d -p "$work")"
	export REAPER_CACHE_DIR=$PWD/cache REAPER_MODE=sweep DOCKER_HOST=unix://$PWD/none KUBECONFIG=$PWD/none
	unset REAPER_PLUGINS_DIR REAPER_RUN REAPER_LEDGER
	"$1/reaper" version | grep -E '^reaper v?[0-9]'
	[ "$("$1/reaper" plugin ls | grep -c "$1/reaper-plugin-")" = 5 ]
	"$1/reaper" run -- sh -c 'setsid sleep 600 & echo $! >pid; wait' &
	await test -s pid
	kill -KILL $!
	wait $! 2>/dev/null || true
	"$1/reaper" sweep | grep 'process.* reaped'
	await is_gone "$(cat pid)"
	# Containers too, on a private engine.
	cd "$checkout/e2e"
	REAPER_TEST_BIN=$1 "$work/e2e.test" -test.v -test.run TestCaptureOfCompose/SIGKILL >"$work/e2e.log" || { cat "$work/e2e.log"; exit 1; }
	grep 'PASS: .*/SIGKILL' "$work/e2e.log"
)

go test -c -vet=off -ldflags='-s -w' -o "$work/" ./e2e
make dist TARGETS="linux_$(go env GOARCH)" >"$work/dist.log" 2>&1 || { cat "$work/dist.log"; exit 1; }
(cd dist && sha256sum --quiet -c checksums.txt)

mkdir "$work/archive"
tar -xzf dist/reaper_*.tar.gz -C "$work/archive" --strip-components=1 --no-same-owner
reaps "$work/archive"
diff -r docs "$work/archive/docs"

dpkg-deb -x dist/reaper_*.deb "$work/deb"
reaps "$work/deb/usr/bin"
diff -r docs "$work/deb/usr/share/doc/reaper/docs"
# The unit's program must be one that the package has. systemd looks for a bare name in /usr/bin too.
program=$(sed -n 's/^ExecStart=\([^ ]*\).*/\1/p' "$work/deb/usr/share/doc/reaper/examples/reaper.service")
[ -f "$work/deb/usr/bin/${program#/usr/bin/}" ]

completions=$work/archive/completions
PATH=$work/archive:$PATH HOME=$work fish -c "source $completions/reaper.fish; complete -C 'reaper swe'" | grep -x sweep
PATH=$work/archive:$PATH zsh -fc "compdef() { :; }; compadd() { print -l \${(P)2}; }; source $completions/reaper.zsh; words=(reaper swe) CURRENT=2; _reaper" | grep -x sweep

# A repository of one commit stands in for the real one, since a checkout may be shallow.
module=$(go list -m)
git init -q "$work/origin"
git -C "$checkout" archive HEAD | tar -x -C "$work/origin"
git -C "$work/origin" add -A
git -C "$work/origin" -c user.name=ci -c user.email=ci@example.invalid commit -qm Release
cd "$work"
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GOPRIVATE=$module GOBIN=$work/installed go install -ldflags='-s -w' "$module/cmd/...@$(git -C origin rev-parse HEAD)"
reaps "$work/installed"
