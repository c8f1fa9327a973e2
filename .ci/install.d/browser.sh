# A real browser reads the page of `reaper serve`.
apt_install chromium=156.0.8078.159-1~deb12u1
