# What builds the archives, and the shells whose completions they hold.
conda_install goreleaser=2.11.2
apt_install zsh=5.9-4+b15 fish=3.6.0-3.1+deb12u1
