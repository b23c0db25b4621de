"""Plans an update, and exits as the command line would: python example.py HOST:PORT OLD NEW"""

import os
import sys

from meshplan import Client, MeshplanError
from meshplan.v1 import CONCLUSION_FAIL, CONCLUSION_PASS, FAIL_ON_WARNING, Action, Conclusion, Gate

address, old, new = sys.argv[1:]
with Client(address, token=os.environ.get("MESHPLAN_SERVER_TOKEN") or None) as client:
    try:
        gate = Gate(fail_on=[FAIL_ON_WARNING])
        reply = client.plan_update(client.load_job(old), client.load_job(new), gate=gate)
    except MeshplanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)

for group in reply.groups:
    print(group.name, Action.Name(group.action))
for finding in reply.findings:
    print(f"{finding.code}: {finding.message}")
for entry in reply.not_checked:
    print(f"not checked: {entry.what}")
print(Conclusion.Name(reply.conclusion))
sys.exit({CONCLUSION_PASS: 0, CONCLUSION_FAIL: 1}.get(reply.conclusion, 2))
