"""No cache holds a job's text once its call has ended."""

import gc

from meshplan.v1.input_pb2 import Masking
from tests.masking.planting import IMAGE, job, planned

TASK = """env {
@@_PASSWORD = regex_replace("a", "@@+", "b")
B = <<@@
token = @@
@@
}
constraint {
attribute = "a"
regexp = "@@.*"
}
vault {
cluster = "@@"
}
service {
name = "s"
cluster = "@@"
}
"""


def texts_alive():
    """Tuples and dicts of plain values are not tracked themselves, so they are looked into."""
    pending, seen = gc.get_objects(), set()
    while pending:
        one = pending.pop()
        if isinstance(one, (str, bytes)):
            yield one if isinstance(one, str) else one.decode("latin-1")
        elif id(one) not in seen:
            seen.add(id(one))
            pending += one if type(one) is dict else ()
            pending += gc.get_referents(one)


def plan_once(mark):
    text = job(TASK.replace("@@", mark), config=IMAGE)
    target = {"enterprise": True}
    assert planned(job(), text, masking=Masking(key_patterns=[mark]), target=target).changes


def test_no_text_of_a_job_outlives_its_call():
    plan_once("".join(["quince", "wood", "kept"]))
    gc.collect()
    assert [text for text in texts_alive() if "quince" in text and "woodkept" in text] == []
