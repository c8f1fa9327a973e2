# Usage: sh supervise.sh DIR PORT, with PostgreSQL's programs on PATH
#
# Obeys the lines "start", "stop" and "crash" on standard input, and answers each with its exit
# status. Only the test holds the other end, so end-of-file means that it is over, however it ended.
dir=$1
trap '' PIPE
export PGDATA="$dir/data"

obey() {
	case $1 in
	init) initdb --no-sync --encoding=UTF8 --locale=C --auth=scram-sha-256 --username=reaper --pwfile="$dir/password" ;;
	start) pg_ctl start --wait --log="$dir/log" -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=64MB -c max_connections=300" ;;
	stop) pg_ctl stop --wait --mode=fast ;;
	crash) pg_ctl stop --wait --mode=immediate ;;
	esac </dev/null >>"$dir/log" 2>&1
}

port=$2
while read -r command; do
	obey "$command"
	echo $?
done
obey crash
rm -rf "$dir"
