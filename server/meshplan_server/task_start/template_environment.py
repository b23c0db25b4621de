"""What `env` gives when a template is first rendered, as far as the job alone settles it."""

import re

from meshplan_server.gotemplate.known_functions import UnknownError
from meshplan_server.gotemplate.rehearsal import Environment
from meshplan_server.gotemplate.values import Sample
from meshplan_server.task_start.templates import TaskTemplate
from meshplan_server.task_start.variables import Variables

_NODE_ADDRESS = "attr.unique.network.ip-address"
# One word each, and never empty. The namespace and the region are up to whoever submits the job.
_SET_AT_PLACEMENT = re.compile(
    r"NOMAD_((SHORT_)?ALLOC_ID|ALLOC_INDEX|NAMESPACE|REGION|(CPU|MEMORY)_LIMIT"
    r"|(HOST_|UPSTREAM_)?(IP|PORT|ADDR)_.+)"
)


def environment_of(template: TaskTemplate) -> Environment:
    variables, admitted = Variables(template.side, template.task), template.side.admitted
    unknowns = admitted.written.unknowns if admitted else None

    def value_of(name: str) -> str | None:
        if name == _NODE_ADDRESS:
            return Sample("1")
        if unknowns and unknowns.bear_on_variable(template.at.task, name):
            raise UnknownError
        is_set, is_late = variables.is_set_before_templates(name), _SET_AT_PLACEMENT.fullmatch(name)
        if is_set and is_late and name not in template.task.env:
            return Sample("1")
        if is_set and (value := variables.written_value(name)) is not None:
            if unknowns and unknowns.are_named_in(value):
                raise UnknownError
            return value
        # Any other name may be in the client's own environment.
        if is_set is False and (is_late or name.startswith("NOMAD_META_")):
            return None
        raise UnknownError

    return value_of
