"""A copy of a job in which to make the edit that one finding prints, where the finding points."""

import copy

from google.protobuf.message import Message

from meshplan.v1.value_pb2 import Value


class Desk:
    def __init__(self, scene, finding):
        self.finding, self.old = finding, scene.before
        self.job, self.options = copy.deepcopy(scene.after), dict(scene.options)

    def group(self, name=None, job=None):
        [found] = [g for g in (job or self.job).groups if g.name == (name or self.finding.group)]
        return found

    @property
    def old_group(self):
        return self.group(job=self.old)

    def task(self, name):
        [found] = [one for one in self.group().tasks if one.name == name]
        return found

    def block(self, field, job=None):
        """The innermost block of a list, such as "checks", that the finding's path goes through."""
        return [owner[step] for name, owner, step in self._steps(job) if name == f"{field}[]"][-1]

    def value(self):
        _, owner, step = self._steps()[-1]
        value = _read(owner, step)
        return value.string_value if isinstance(value, Value) else value

    def write(self, text):
        _, owner, step = self._steps()[-1]
        if isinstance(value := _read(owner, step), Value):
            value.string_value = text
        elif isinstance(owner, Message):
            setattr(owner, step, text)
        else:
            owner[step] = text

    def respell(self, wrong, right):
        assert wrong in self.value()
        self.write(self.value().replace(wrong, right))

    def remove(self, name=None):
        """Removes the field that the finding points at, or the nearest field of that name."""
        steps = self._steps()
        if name is None:
            _, owner, step = steps[-1]
            return owner.ClearField(step) if isinstance(owner, Message) else owner.__delitem__(step)
        around = [_read(*steps[-1][1:]), *(owner for _, owner, _ in reversed(steps))]
        for owner in around:
            if isinstance(owner, Message):
                if any(field.name == name for field, _ in owner.ListFields()):
                    return owner.ClearField(name)
            elif hasattr(owner, "keys") and name in owner:
                return owner.__delitem__(name)
        raise AssertionError(f"there is no {name} to remove")

    def _steps(self, job=None):
        """Each step of the finding's path, as its name, its owner and its key in that owner."""
        steps, here = [], job or self.job
        for segment in self.finding.path.segments:
            if segment.field:
                steps.append((segment.field, here, segment.field))
                here = getattr(here, segment.field)
            elif isinstance(here, Value):
                here = here.list_value.values or here.map_value.entries
            if segment.HasField("index") or segment.HasField("key"):
                step = segment.index if segment.HasField("index") else segment.key
                steps.append((f"{segment.field}[]", here, step))
                here = here[step]
        return steps


def _read(owner, step):
    return getattr(owner, step) if isinstance(owner, Message) else owner[step]
