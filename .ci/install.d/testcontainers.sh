# shellcheck shell=bash
# Testcontainers for Node, with the Node.js that it needs, and systemd's tools for units and sockets.
# The package starts no init system.
apt_install systemd=252.39-1~deb12u2
export REAPER_TEST_TESTCONTAINERS_NODE=$TOOLS/tc-node

install_testcontainers() {
	micromamba create -y -q -p "$REAPER_TEST_TESTCONTAINERS_NODE/node" -c conda-forge nodejs=24.16.0
	npm install --prefix "$REAPER_TEST_TESTCONTAINERS_NODE" --ignore-scripts --no-audit --no-fund --loglevel=error testcontainers@12.2.2
}
meanwhile testcontainers install_testcontainers
