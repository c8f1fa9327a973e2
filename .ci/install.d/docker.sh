# The tests' private engine, and what its one image is made of.
apt_install docker.io=20.10.24+dfsg1-1+deb12u1+b6 busybox-static=1:1.35.0-4+deb12u1+b1
