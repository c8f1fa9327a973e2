#!/bin/bash
# Runs the Windows builds of the tests under Wine. Arguments, if any, replace the list of packages.
set -euo pipefail

packages=(./core ./core/ledger ./core/liveness ./e2e/process ./internal/contain ./internal/pump ./plugins/process ./sdk/plugin)
[ $# -eq 0 ] || packages=("$@")

work=$(mktemp -d)
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' CGO_ENABLED=0 GOFLAGS=${UNOPTIMISED:-}
trap 'wineserver -k || true; wineserver -w; rm -rf "$work"' EXIT

make_prefix() {
	mkdir "$WINEPREFIX"
	wineserver -p
	wine wineboot -i
	# Go needs ProcessPrng, which Wine 8 does not have.
	x86_64-w64-mingw32-gcc -x c -shared -O2 -s - -ladvapi32 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" <<-'C'
		#include <windows.h>
		BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
		__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE p, SIZE_T n) { return SystemFunction036(p, (ULONG)n); }
	C
}
make_prefix >"$work/prefix.log" 2>&1 &
prefix=$!

# Wine 8 also lacks the call with which os.RemoveAll deletes. An overlay turns on Go's own fallback
# in every executable, so that no source file has to know about Wine.
overlay() {
	local file=$1 name folder
	shift
	GOOS=windows go list -f '{{.Name}} {{.Dir}}' "$@" | while read -r name folder; do
		cat >"$work/$name.go" <<-GO
			package $name
			import _ "unsafe"
			//go:linkname deleteatFallback internal/syscall/windows.TestDeleteatFallback
			var deleteatFallback bool
			func init() { deleteatFallback = true }
		GO
		printf '"%s":"%s",' "$folder/$file" "$work/$name.go"
	done
}
commands=(./cmd/reaper ./cmd/reaper-plugin-process)
entries=$(overlay wine_test.go "${packages[@]}"; overlay wine.go "${commands[@]}")
echo "{\"Replace\":{${entries%,}}}" >"$work/overlay.json"
flags=(-overlay "$work/overlay.json" -ldflags='-checklinkname=0 -s -w')

GOOS=windows go build "${flags[@]}" -buildvcs=false -o "$work/bin/" "${commands[@]}"
wait "$prefix" || { cat "$work/prefix.log"; exit 1; }
# What these tests skip on Windows has run on Linux.
env -u REAPER_TEST_NO_SKIP REAPER_TEST_BIN="Z:$work/bin" GOOS=windows \
	go test "${flags[@]}" -vet=off -count=1 -exec wine "${packages[@]}"
