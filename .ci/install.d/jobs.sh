# Where there is no /proc, ps finds the processes of a job.
command -v ps >/dev/null || apt_install procps=2:4.0.2-3
