#!/bin/bash
# For ACTIONS_RUNNER_HOOK_JOB_STARTED: all that the job's steps make in Docker goes with the job.
set -eu
reaper end --quiet "$RUNNER_NAME" # If the runner crashed, its last job is still there.
reaper begin --name "$RUNNER_NAME" -b docker --deadline 7h --env >>"$GITHUB_ENV"
