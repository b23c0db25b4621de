"""Nodes that are alike are judged once, and none answers for one that differs."""

import pytest

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS
from tests.fit.clusters import cluster, group, job, node
from tests.support import plan


def is_b(attribute):
    return f'constraint {{\nattribute = "${{{attribute}}}"\nvalue = "b"\n}}'


def on_network(name):
    return f'network {{\nport "http" {{ host_network = "{name}" }}\n}}'


def resources(**changed):
    return {"NodeResources": node(9)["NodeResources"] | changed}


NETWORK_B = resources(NodeNetworks=[{"Addresses": [{"Address": "10.1.0.1", "Alias": "b"}]}])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("needs", "has"),
    [
        (is_b("node.unique.name"), {"Name": "b"}),
        (is_b("node.unique.id"), {"ID": "b"}),
        (is_b("node.class"), {"NodeClass": "b"}),
        (is_b("node.datacenter"), {"Datacenter": "b"}),
        (is_b("attr.rack"), {"attributes": {"rack": "b"}}),
        (is_b("attr.unique.hostname"), {"attributes": {"unique.hostname": "b"}}),
        (is_b("meta.rack"), {"Meta": {"rack": "b"}}),
        (is_b("meta.unique.slot"), {"Meta": {"unique.slot": "b"}}),
        (on_network("b"), NETWORK_B),
        (on_network("${meta.unique.net}"), {"Meta": {"unique.net": "default"}}),
        ('network { mode = "cni/b" }', resources(Networks=[{"Mode": "cni/b"}])),
    ],
)
def test_only_the_node_that_differs_is_taken(needs, has, place):
    nodes = [node(number, **(has if number == place else {})) for number in range(3)]
    reply = plan(None, job(group(count=2, more=needs, memory=600)), cluster=cluster(nodes))
    fit = reply.groups[0].fit
    assert (fit.verdict, fit.reached) == (FIT_VERDICT_BLOCKS, 1)
