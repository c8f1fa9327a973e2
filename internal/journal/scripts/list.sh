[ -e "$job_dir" ] || { printf absent && exit; }
cd "$job_dir" || exit
[ -r . ] || { echo "$job_dir cannot be read" >&2 && exit 1; }
for name in * .[!.]* ..?*; do
	if [ -e "$name" ] || [ -h "$name" ]; then printf '%s\000' "$name"; fi
done
# No name holds a slash, so one ends the names.
printf '/%s\n' "$(date +%s)"
# The folder is the witness: a stat that refuses its flags prints nothing, as an empty folder would.
if stat -c %Y . >/dev/null; then stat -c '%Y %n' . ./*; else stat -f '%m %N' . ./*; fi 2>/dev/null
exit 0
