"""Reads from a plan who is said to get no answer."""

import re

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from tests.support import plan

CODES = ("check-cannot-pass", "wrong-service-port", "old-service-port")
_CALLERS = re.compile(
    r'(?:the (?:http|grpc) (check)|the (sidecar)|exposed (path) "[^"]*") of service|(service) "'
)


def warnings(after, before=None, **options):
    found = plan(before, after, **options).findings
    return [one for one in found if one.code in CODES and one.severity == SEVERITY_WARNING]


def callers_in(finding):
    return {"".join(hit) for hit in _CALLERS.findall(finding.message)}
