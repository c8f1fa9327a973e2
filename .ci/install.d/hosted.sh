# shellcheck shell=bash
# The providers' own SDKs and OpenAPI files, which keep the doubles in internal/test/hosted honest.
export REAPER_TEST_HOSTED_SDKS="$TOOLS/hosted-sdks"
mkdir -p "$REAPER_TEST_HOSTED_SDKS"
meanwhile hosted-sdks npm install --prefix "$REAPER_TEST_HOSTED_SDKS" --ignore-scripts --no-audit --no-fund --loglevel=error \
  e2b@2.52.0 @daytonaio/sdk@0.230.0

# No registry has the OpenAPI files, so they are looked for beside the checkout.
specs=${REAPER_TEST_SPECS:-$PWD/../shared/facts/specs}
if [ -d "$specs" ]; then
	REAPER_TEST_SPECS=$(realpath "$specs")
	export REAPER_TEST_SPECS
else
	echo "warning: no OpenAPI files in $specs, so requests are not checked against them; set REAPER_TEST_SPECS." >&2
fi
