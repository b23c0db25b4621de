"""Names, and the steps that reach into a value: `.name`, `[key]` and splats."""

from . import numbers
from .context import Expression, Scope
from .conversion import paid_type_of, to_number, to_string
from .expressions import Literal
from .problems import HclError, error, quoted
from .runtime_references import runtime_text
from .types import ANY, Type
from .values import Keyed, List, Object, Series, Set, Tuple, Value, describe, size_of


class Step:
    start: int
    end: int

    def apply(self, value: Value, scope: Scope) -> Value:
        raise NotImplementedError


class GetAttribute(Step):
    def __init__(self, start: int, end: int, name: str) -> None:
        self.start, self.end, self.name = start, end, name

    def apply(self, value: Value, scope: Scope) -> Value:
        if isinstance(value, Keyed):
            if self.name in value:
                return value[self.name]
            fix = scope.context.did_you_mean(self.name, value)
        else:
            fix = "pick an element with [0], or all with [*]" if isinstance(value, Series) else ""
        message = f"the value is {describe(value)} and has no attribute {quoted(self.name)}"
        raise error("unknown-attribute", message, scope.span(self), fix)


class Index(Step):
    def __init__(self, start: int, end: int, key: Expression) -> None:
        self.start, self.end, self.key = start, end, key

    def apply(self, value: Value, scope: Scope) -> Value:
        key = self.key.evaluate(scope)
        try:
            scope.context.spend(1 + size_of(key))
            return _element(value, key)
        except HclError as failure:
            raise failure.at(scope.span(self)) from None


def _element(value: Value, key: Value) -> Value:
    if isinstance(value, Keyed):
        name = to_string(key)
        if name in value:
            return value[name]
        raise error("invalid-index", f"the value is {describe(value)} with no such key")
    if isinstance(value, (Tuple, List)):
        position = numbers.whole(to_number(key))
        if position is not None and 0 <= position < len(value):
            return value[position]
        raise error("invalid-index", f"no element has this index; there are {len(value)}")
    raise error("invalid-index", f"the value is {describe(value)}, which cannot be indexed")


class Splat(Step):
    """Applies steps to every element. A value that is not a sequence counts as one element."""

    def __init__(self, start: int, end: int, steps: list[Step]) -> None:
        self.start, self.end, self.steps = start, end, steps

    def apply(self, value: Value, scope: Scope) -> Value:
        items = value if isinstance(value, Series) else [] if value is None else [value]
        scope.context.spend(5 + len(items) + len(self.steps))
        results = [follow(item, self.steps, scope) for item in items]
        if not isinstance(value, (List, Set)):
            return Tuple(results)
        for result in results:
            if result is not None:
                return List(results, paid_type_of(result, scope.context))
        scope.context.spend(value.element.size)
        return List(results, self._result_type(value.element))

    def _result_type(self, element: Type) -> Type:
        for step in self.steps:
            if isinstance(step, GetAttribute) and step.name in element.names:
                element = element.parts[element.names.index(step.name)]
            elif element.kind in ("list", "map") and not isinstance(step, Splat):
                element = element.element
            else:
                return ANY
        return element


def follow(value: Value, steps: list[Step], scope: Scope) -> Value:
    scope.context.spend(1 + len(steps))
    for step in steps:
        value = step.apply(value, scope)
    return value


class Traversal(Expression):
    """Steps applied to any expression."""

    def __init__(self, target: Expression, steps: list[Step]) -> None:
        self.start, self.end, self.target, self.steps = target.start, steps[-1].end, target, steps

    def evaluate(self, scope: Scope) -> Value:
        return follow(self.target.evaluate(scope), self.steps, scope)


class Reference(Expression):
    """A name with the constant steps that follow it: all that an undefined name keeps as text."""

    def __init__(self, start: int, written: str, root: str, steps: list[Step]) -> None:
        self.start, self.end = start, start + len(written)
        self.written, self.root, self.steps = written, root, steps

    @property
    def first_name(self) -> str | None:
        """The `x` of `root.x` or `root["x"]`."""
        first = self.steps[0] if self.steps else None
        if isinstance(first, GetAttribute):
            return first.name
        if isinstance(first, Index) and isinstance(first.key, Literal):
            return first.key.value if isinstance(first.key.value, str) else None
        return None

    def evaluate(self, scope: Scope) -> Value:
        root, context = self.root, scope.context
        if root in scope.names:
            return follow(context.resolve(scope.names[root]), self.steps, scope)
        if scope.is_constant:
            fix = 'put text in quotes, and write a run-time reference as "$${...}"'
            raise error("not-constant", "a name cannot be used here", scope.span(self), fix)
        stand_ins = context.stand_ins
        if stand_ins and self.written in stand_ins.shown:
            return self.written  # a template's placeholder
        if root != "var" and root != "local":
            return runtime_text(self, root, self.written, scope)
        bindings = context.variables if root == "var" else context.locals
        name = self.first_name
        if name is None:
            context.spend(5 + 2 * len(bindings))
            if root == "local":
                context.spend(4 * len(context.unsettled_locals))
                context.missed_locals += [(other, None) for other in context.unsettled_locals]
            whole = Object({key: context.resolve(bound) for key, bound in bindings.items()})
            return follow(whole, self.steps, scope)
        if name not in bindings:
            is_coming = root == "local" and name in context.unsettled_locals
            if is_coming or not (stand_ins and stand_ins.may_lack_declarations):
                raise self._undeclared(name, scope)
            bindings[name] = stand_ins.for_undeclared(root, name)
        return follow(context.resolve(bindings[name]), self.steps[1:], scope)

    def _undeclared(self, name: str, scope: Scope) -> HclError:
        context, span = scope.context, scope.span(self)
        if self.root == "var":
            fix = context.did_you_mean(name, context.variables) or "declare it in a variable block"
            return error("unknown-variable", f"there is no variable {quoted(name)}", span, fix)
        if name in context.unsettled_locals:
            is_hidden = context.attempts and not context.discarding
            context.missed_locals.append((name, span if is_hidden else None))
            return error("local-cycle", f"the local {quoted(name)} depends on itself", span)
        fix = context.did_you_mean(name, context.locals) or "define it in a locals block"
        return error("unknown-local", f"there is no local {quoted(name)}", span, fix)
