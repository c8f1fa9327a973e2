# Usage: sh supervise.sh DIR [DOCKERD_FLAG...]
#
# Obeys the lines "start" and "stop" on standard input. Only the test holds the other end, so
# end-of-file means that it is over, however it ended.
#
# The engine lives in PID, mount and network namespaces of its own. When their first process exits,
# the kernel takes every container, mount and bridge, and engines cannot clash with each other.
dir=$1
shift
cgroup=${dir##*/}

if [ $$ != 1 ]; then
	unshare --pid --fork --kill-child --mount-proc --net sh "$0" "$dir" "$@"
	touch "$dir/exited"
	cat >/dev/null # After a failure, the test still wants the log.
	for attempt in 1 2 3 4 5 6 7 8 9 10; do
		find /sys/fs/cgroup/"$cgroup" /sys/fs/cgroup/*/"$cgroup" -depth -type d -exec rmdir {} + 2>&1 |
			grep -qi busy || break
		sleep 0.2
	done
	rm -rf "$dir"
	exit
fi

# A /run of its own holds the data, and hides the machine's own dockerd and containerd.
mount -t tmpfs -o mode=755 tmpfs /run && busybox ip link set lo up || exit
# containerd makes itself a folder in /opt.
case "$dir $(command -v dockerd)" in
*/opt/*) ;;
*) mount -t tmpfs tmpfs /opt ;;
esac

while read -r command; do
	case $command in
	start)
		(
			# LISTEN_* let "--host fd://" find a listener that the test passed down.
			sh -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"' sh dockerd \
				--config-file "$dir/daemon.json" --host "unix://$dir/docker.sock" \
				--data-root /run/data --exec-root /run/exec --pidfile /run/dockerd.pid \
				--exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$cgroup" \
				--iptables=false --ip-masq=false --ip-forward=false --bridge=none "$@"
			touch "$dir/exited"
		) </dev/null &
		;;
	stop) kill "$(cat /run/dockerd.pid)" ;;
	esac
done

# Under cgroup v1 a paused container does not die until it is thawed.
for state in /sys/fs/cgroup/freezer/"$cgroup"/*/freezer.state; do
	[ -e "$state" ] && echo THAWED >"$state"
done
