for job_tool in cat dd env grep ls rm sleep; do
	command -v "$job_tool" >/dev/null || { echo "there is no $job_tool" >&2 && exit 1; }
done
if ! (umask 077 && mkdir -p "$job_dir" && set -C && : >"$job_out" && set +C && : >"$job_err"); then
	exit 1
fi
exec 5>>"$job_out" 6>>"$job_err" </dev/null >/dev/null 2>&1
if command -v setsid; then
	# The second has to fork. With & the command would ignore INT.
	exec env "REAPER_JOB=$job_mark-keeper" setsid setsid sh -c "$job_keeper" "$job_mark-keeper" "$@"
fi
set -m
env "REAPER_JOB=$job_mark-keeper" sh -c "$job_keeper" "$job_mark-keeper" "$@" &
