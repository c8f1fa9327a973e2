[ -e "$job_out" ] || { echo missing && exit; }
# BusyBox's wc reads a whole file to count it.
unset BLOCK_SIZE LS_BLOCK_SIZE
size() { ls -Lnd "$1" | { read -r _ _ _ _ bytes _ && echo "$bytes"; }; }
out=$(size "$job_out") || exit
skip=$((out < 512 ? 0 : out / 512 - 1))
echo "$out $((skip * 512))"
dd if="$job_out" bs=512 skip="$skip" count=2 2>/dev/null || exit
# After the sentinel, this size is final.
printf '\n%s' "$(size "$job_err" 2>/dev/null || echo 0)"
