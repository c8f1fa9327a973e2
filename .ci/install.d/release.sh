# shellcheck shell=bash
# The release that this build must keep working with, and what compares their Go APIs.
export REAPER_TEST_RELEASE=$PWD/.build/release
meanwhile apidiff env GOBIN="$TOOLS/bin" go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
