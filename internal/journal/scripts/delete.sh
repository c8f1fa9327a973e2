# The journal goes last, since its sentinel says whose the sidecar is.
rm -f "$job_err" && rm -f "$job_out" && [ ! -e "$job_err" ] && [ ! -e "$job_out" ]
