"""Exits with 0 only if the job may be deployed: python example_gate.py HOST:PORT FILE"""

import os
import sys

from meshplan import Client
from meshplan.v1 import CONCLUSION_PASS, RENDER_FORMAT_TEXT, RenderOptions

address, path = sys.argv[1:]
with Client(address, token=os.environ.get("MESHPLAN_SERVER_TOKEN") or None) as client:
    as_text = RenderOptions(format=RENDER_FORMAT_TEXT)
    reply = client.plan_update(desired=client.load_job(path), live=True, render=as_text)
print(reply.rendered, end="")
sys.exit(0 if reply.conclusion == CONCLUSION_PASS else 1)
