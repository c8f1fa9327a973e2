#!/bin/bash
# Fails if the Go API has changed incompatibly since the release, or the JSON of one of its types.
set -euo pipefail
export LC_ALL=C

release=${REAPER_TEST_RELEASE:?name the folder that .ci/build-release has filled}/src
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go build -o "$work/" ./internal/test/cmd/surface

describe() (
	cd "$2"
	apidiff -m -w "$work/$1.api" "$module"
	"$work/surface" json | sort >"$work/$1.json"
)
describe old "$release"
describe new .

# apidiff knows another package's types only by name. So internal packages are compared too, and a
# change there counts if it is to a type that the release's API exposes.
(cd "$release" && "$work/surface" internal) >"$work/exposed"
apidiff -m -incompatible -allow-internal "$work/old.api" "$work/new.api" >"$work/changes"
awk -v module="$module" '
	FILENAME == ARGV[1] { exposed[$0]; next }
	{
		subject = $2 == "package" ? $3 : $2
		gsub(/[(*):,]/, "", subject)
		sub("^" module, ".", subject)
		match(subject, /^\.\/[^.]*\.[^.]*/)
		if (subject !~ /\/internal([\/.]|$)/ || substr(subject, 1, RLENGTH) in exposed) print
	}
' "$work/exposed" "$work/changes" >"$work/broken"
comm -23 "$work/old.json" "$work/new.json" | sed 's/^/- no longer true: /' >>"$work/broken"

if [ -s "$work/broken" ]; then
	echo "incompatible with the release (see docs/compatibility.md):"
	cat "$work/broken"
	exit 1
fi
