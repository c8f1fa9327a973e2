# A real tmux server is spared.
apt_install tmux=3.3a-3
