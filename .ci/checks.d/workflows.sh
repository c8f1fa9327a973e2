#!/bin/bash
# The workflow for GitHub Actions, which nothing here can run.
set -euo pipefail
actionlint .github/workflows/*.yml
