#!/bin/bash
# For ACTIONS_RUNNER_HOOK_JOB_COMPLETED.
set -eu
reaper end --annotate github "$RUNNER_NAME"
