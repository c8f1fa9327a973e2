end_workers
# The keepers write the sentinel and leave, unless something out of sight holds their pipes.
await "$job_grace" no_processes || kill -KILL $keepers $workers 2>/dev/null
echo stopped
