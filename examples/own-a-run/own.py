"""Makes this process the owner of a run. What it then creates in Docker goes when it ends, however it does."""
import json
import os
import subprocess


def own(*backends):
    command = ["reaper", "begin", "--owner-pid", str(os.getpid()), "--env", "--json"]
    for backend in backends:
        command += ["-b", backend]
    for name, value in json.loads(subprocess.check_output(command)).items():
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
