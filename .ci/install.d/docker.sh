# shellcheck shell=bash
# The tests' private engines, and what their one image is made of. Debian 13's Docker and conda-forge's
# Podman come first on PATH. Debian 12's own are behind them, and bring the runc that all of them use.
apt_install docker.io=20.10.24+dfsg1-1+deb12u1+b6 busybox-static=1:1.35.0-4+deb12u1+b1 \
	podman=4.3.1+ds1-8+deb12u1+b3 containernetworking-plugins=1.1.1+ds1-3+b5
export OLD_ENGINES_PATH=$PATH PATH=$TOOLS/current/bin:$PATH

install_engines() {
	.ci/unpack-debian "$TOOLS/current" trixie docker.io=26.1.5+dfsg1-9+deb13u1+b1 containerd=1.7.24~ds1-6+deb13u1
	# Compose refuses Debian 13's buildx as too old, and conda-forge's since it gives no version.
	.ci/unpack-debian "$TOOLS/buildx" forky docker-buildx=0.29.1+ds1-4
	ln -sf "$TOOLS/buildx/bin/docker-buildx" "$TOOLS/bin/"
	# In a prefix of its own, so that its runc and conmon stay off PATH.
	micromamba create -y -q -p "$TOOLS/podman" -c conda-forge podman=5.8.2
	ln -sf "$TOOLS/podman/bin/podman" "$TOOLS/current/bin/"
}
meanwhile engines install_engines
