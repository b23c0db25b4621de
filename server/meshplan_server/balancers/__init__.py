"""The load balancers that build routes from the tags of services. They know nothing of jobs."""

import re
from collections.abc import Iterable

_MAY_BE_READ = r"(?i)traefik|urlprefix-|\.(?:http|tcp|udp)\.|\.enable *="


def may_read(tags: Iterable[str]) -> bool:
    """Whether one of them may look at any of these tags. If none may, none has to be loaded."""
    return any(re.search(_MAY_BE_READ, tag) for tag in tags)
