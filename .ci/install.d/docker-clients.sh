# The Docker backend's tests reach an engine through a real sshd, and try a real Podman service.
apt_install openssh-client=1:9.2p1-2+deb12u10 openssh-server=1:9.2p1-2+deb12u10 \
	podman=4.3.1+ds1-8+deb12u1+b3 containernetworking-plugins=1.1.1+ds1-3+b5
# The unmodified clients that capture is tried with.
conda_install docker-cli=29.5.2 docker-compose=5.5.1 docker-buildx=0.34.1
