# A job's processes carry its mark in their environment, or are in a session whose leader does.
# Keepers write the journal. Workers are the command and whatever it starts.
survey() {
	keepers='' workers=''
	if [ -r "$job_proc/self/stat" ]; then survey_proc; else survey_ps; fi 2>/dev/null
}

survey_proc() {
	keeping=$(grep -l "REAPER_JOB=$job_mark-keeper" "$job_proc"/[0-9]*/environ)
	working=$(grep -l "REAPER_JOB=$job_mark-worker" "$job_proc"/[0-9]*/environ)
	# A shell reads byte by byte, so it is given only the files that mention a marked process.
	marked=''
	for file in $keeping $working; do file=${file%/*} && marked="$marked -e ${file##*/}"; done
	[ -n "$marked" ] || return 0
	for stat in $(grep -lF $marked "$job_proc"/[0-9]*/stat); do
		read -r line <"$stat" || continue
		pid=${line%% *}
		# State, parent, group and session.
		set -- ${line##*") "}
		[ "$1" != Z ] || continue
		case $keeping in *"/$pid/"*) keepers="$keepers $pid" && continue ;; esac
		case $keeping$working in *"/$pid/"* | *"/$4/"*) workers="$workers $pid" ;; esac
	done
}

# Where there is no /proc, the mark shows only in the keepers' arguments, and the job is their group.
survey_ps() {
	table=$(ps -A -ww -o pid= -o pgid= -o stat= -o args=)
	keepers=$(printf '%s\n' "$table" | grep "$job_mark-keeper" | while read -r pid _; do printf ' %s' "$pid"; done)
	[ -n "$keepers" ] || return 0
	workers=$(printf '%s\n' "$table" | grep -F $(printf ' -e %s' $keepers) | while read -r pid group state arguments; do
		case "$state $arguments" in (Z* | *" cat -u" | *" ps -A -ww "* | *"$job_mark-keeper"*) continue ;; esac
		case "$keepers " in (*" $group "*) printf ' %s' "$pid" ;; esac
	done)
}

no_workers() { survey && [ -z "$workers" ]; }
no_processes() { no_workers && [ -z "$keepers" ]; }

# await SECONDS CONDITION
# Only the sleeps count, and a survey of a busy machine is slow. So it soon looks less often, or the
# call could time out before the KILL.
await() {
	tenths=0
	until "$2"; do
		[ "$tenths" -lt $(($1 * 10)) ] || return 1
		if [ "$tenths" -lt 10 ] && sleep 0.1 2>/dev/null; then tenths=$((tenths + 1)); else sleep 1; tenths=$((tenths + 10)); fi
	done
}

killed() { no_workers || { kill -KILL $workers 2>/dev/null; false; }; }

end_workers() {
	no_workers && return
	kill -TERM $workers 2>/dev/null
	kill -CONT $workers 2>/dev/null
	await "$job_grace" no_workers || await 2 killed
}
