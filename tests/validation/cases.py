"""Jobs that Nomad refuses, each beside near misses that it accepts.

They assume a community server with Vault enabled and, from 1.7 on, a default Vault identity. A
case says nothing about a version that lacks one of its fields.
"""

from tests.validation import group_cases, job_cases, service_cases, task_cases
from tests.validation.building import Case

CASES: list[Case] = [*job_cases.CASES, *group_cases.CASES, *task_cases.CASES, *service_cases.CASES]
