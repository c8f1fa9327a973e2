# Runs the command, with the journal open on 5 and the sidecar on 6.
# A command that signals its whole group must not cut its journal short.
trap '' HUP INT QUIT TERM

work() {
	(
		trap - HUP INT QUIT TERM
		# env would take such a path for a variable.
		case $1 in (*=*) set -- sh -c 'exec "$@"' sh "$@" ;; esac
		exec env "REAPER_JOB=$job_mark-worker" "$@" 2>&3 3>&- 4>&- 5>&- 6>&-
	)
	echo "$?" >&4
	await 1 no_workers || end_workers
}

# Through pipes, since `>/dev/stderr` would empty a file, and so that the sentinel comes last.
code=$({ { work "$@" | cat -u >&5; } 3>&1 | cat -u >&6; } 4>&1)
[ -z "$code" ] || printf '\n{"reaper":"exit","nonce":"%s","code":%d}\n' "$job_nonce" "$code" >&5
