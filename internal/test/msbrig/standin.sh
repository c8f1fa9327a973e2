#!/bin/sh
# Stands in for msb where a VM would have to run, and stages troubles. The real program does the
# rest. It is called through a link, whose folder holds its state.
here=${0%/*}
real=$here/real
export MSB_PATH="$real" MSB_LIBKRUNFW_PATH="$here/../no-firmware"
for name; do :; done
printf '%s\n' "$*" >>"$here/calls"

hang() {
	echo $$ >>"$here/hanging"
	exec sleep 120
}

if [ -e "$here/stall" ]; then
	hang
elif [ -e "$here/race" ]; then
	echo 'error: database error: another process is migrating the database' >&2
	exit 1
fi

case $1 in
create | run)
	for arg; do
		case $arg in --name=*) name=${arg#--name=} ;; esac
	done
	output=$("$real" "$@" 2>&1)
	case $output in
	*"failed to start"*) ;;
	*) printf '%s\n' "$output" >&2 && exit 1 ;;
	esac
	: >"$here/running.$name"
	;;
inspect)
	status=Stopped
	[ -e "$here/running.$name" ] && status=Running
	output=$("$real" "$@") || exit
	printf '%s\n' "$output" | sed -E "s/\"status\": \"(Stopped|Crashed)\"/\"status\": \"$status\"/"
	;;
stop)
	[ "$2" != --force ] && [ -e "$here/hanging-stop" ] && hang
	"$real" "$@" && rm -f "$here/running.$name"
	;;
exec)
	while [ "$1" != -- ]; do shift; done
	shift
	exec "$@"
	;;
*)
	exec "$real" "$@"
	;;
esac
