"""Runs meshplan, and the commands that it prints, as an operator's shell would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.lab import tools


class Shell:
    def __init__(self, **variables):
        folders = (Path(sys.executable).parent, tools.PREFIX / "bin", os.environ["PATH"])
        self.variables = {"PATH": os.pathsep.join(map(str, folders)), **variables}

    def having(self, **variables):
        return Shell(**self.variables | variables)

    def run(self, *command, check=True):
        done = subprocess.run(command, env=self.variables, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def meshplan(self, *arguments):
        """The exit code and the JSON reply."""
        done = self.run("meshplan", *arguments, "--format=json", check=False)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def audit(self, *arguments):
        return self.meshplan("audit", "--confirm-after=0", *arguments)

    def mend(self, reply):
        for drift in reply["drifts"]:
            self.run("sh", "-c", drift["command"])


def causes(reply):
    return [(drift["cause"], drift["id"]) for drift in reply.get("drifts", [])]


def gaps(reply):
    return {gap["code"] for gap in reply.get("gaps", [])}
