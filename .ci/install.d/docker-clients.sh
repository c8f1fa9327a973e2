# The Docker backend's tests reach an engine through a real sshd.
apt_install openssh-client=1:9.2p1-2+deb12u10 openssh-server=1:9.2p1-2+deb12u10
# The unmodified clients that capture is tried with.
conda_install docker-cli=29.5.2 docker-compose=5.5.1
