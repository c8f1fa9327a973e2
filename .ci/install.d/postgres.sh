# shellcheck shell=bash
# The server for the shared ledger's tests. internal/rig/pgrig starts private ones from it.
apt_install postgresql-15=15.20-0+deb12u1
