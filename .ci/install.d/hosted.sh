# shellcheck shell=bash
# The providers' own SDKs and OpenAPI files, which keep the doubles in internal/rig/hosted honest.
export REAPER_TEST_HOSTED_SDKS="$TOOLS/hosted-sdks"
mkdir -p "$REAPER_TEST_HOSTED_SDKS"
npm install --prefix "$REAPER_TEST_HOSTED_SDKS" --ignore-scripts --no-audit --no-fund --loglevel=error \
  e2b@2.52.0 @daytonaio/sdk@0.230.0

REAPER_TEST_SPECS="${REAPER_TEST_SPECS:-$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../../../shared/facts/specs")}"
export REAPER_TEST_SPECS
