"""Prints what Nomad will do to each group of a job: python example.py HOST:PORT OLD NEW"""

import os
import sys

from meshplan import Client, MeshplanError
from meshplan.v1.plan_pb2 import Action

address, old, new = sys.argv[1:]
with Client(address, token=os.environ.get("MESHPLAN_SERVER_TOKEN") or None) as client:
    try:
        reply = client.plan_update(client.load_job(old), client.load_job(new))
    except MeshplanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)

for group in reply.groups:
    print(group.name, Action.Name(group.action))
for finding in reply.findings:
    print(f"{finding.code}: {finding.message}")
