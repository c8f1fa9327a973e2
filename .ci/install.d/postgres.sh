# shellcheck shell=bash
# The server for the shared ledger's tests. internal/test/pgrig starts private ones from it.
apt_install postgresql-15=15.20-0+deb12u1 pgbouncer=1.18.0-1+deb12u2
