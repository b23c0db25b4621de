"""The texts that tell nothing of a cluster, because Nomad or meshplan itself defines them."""

import functools
import re

from meshplan_server.base.text import MASK
from meshplan_server.masking.labels import REFERENCE
from meshplan_server.schema.table import all_blocks

# What the fields that take one of a few words can hold, what Nomad writes into a job, and the words
# of the policies that meshplan asks for.
_CHOICES = """service batch system sysbatch pending running dead consul nomad vault default
    restart noop signal script fail delay constant exponential fibonacci checks task_states manual
    prestart poststart poststop optional required forbidden cron UTC fail_all fail_local horizontal
    vertical_cpu vertical_mem best_score keep_original keep_replacement longest_running
    bridge host none auto driver alloc alloc_ipv6 local remote transparent prefer require
    tcp http https http2 grpc passing warning critical require_healthy ignore_warnings ignore
    GET HEAD POST PUT PATCH DELETE CONNECT OPTIONS TRACE prepared_query STRICT_DNS LOGICAL_DNS
    api-gateway ingress-gateway mesh-gateway terminating-gateway connect-proxy
    TLS_AUTO TLSv1_0 TLSv1_1 TLSv1_2 TLSv1_3 any file dir csi node controller monolith
    file-system block-device private host-to-task bidirectional z Z
    single-node-writer single-node-reader-only single-node-single-writer single-node-multi-writer
    multi-node-reader-only multi-node-single-writer multi-node-multi-writer
    = == != < <= > >= is not regexp version semver set_contains set_contains_all set_contains_any
    is_set is_not_set distinct_hosts distinct_property {{ }} true false
    SIGHUP SIGINT SIGQUIT SIGKILL SIGTERM SIGUSR1 SIGUSR2 SIGWINCH
    127.0.0.1 0.0.0.0 localhost consul.io vault.io nomadproject.io
    * read list read-job list-jobs"""
_VARIABLE_OR_NUMBER = re.compile(
    rf"{REFERENCE.pattern}|\$?NOMAD_\w+|(?:\d{{1,4}}(?:ms|s|m|h)){{1,3}}|0[0-7]{{3}}"
)


def is_well_known(text: str) -> bool:
    """Whether it is one of Nomad's words, a variable's name, a duration or a file's mode."""
    return not text or text in _words() or bool(_VARIABLE_OR_NUMBER.fullmatch(text))


@functools.cache
def _words() -> frozenset[str]:
    titles = (title for block in all_blocks() for title in block.by_title)
    return frozenset([*_CHOICES.split(), *titles, MASK])
