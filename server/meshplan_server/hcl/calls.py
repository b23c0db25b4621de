"""Function calls, with the three functions that take expressions and not values."""

from __future__ import annotations

from ..base.text import plural
from . import functions, limits
from .context import Expression, Scope
from .conversion import convert, mismatch
from .expressions import Literal, ObjectLiteral, TupleLiteral
from .functions import Function
from .operators import STEPS_PER_FAILURE
from .problems import HclError, LimitError, error, quoted
from .references import Reference
from .runtime_references import references_in, survives, warn_computed
from .text import normalized
from .types import ANY, BOOL, COLLECTION_KINDS, NUMBER, STRING, Type, composite, object_of
from .values import Series, Value, size_of

_TYPE_NAMES = {"string": STRING, "number": NUMBER, "bool": BOOL}
_SPECIAL_FORMS = ("try", "can", "convert")
_TERRAFORM_ONLY = {
    "tostring": "write convert(value, string)",
    "tonumber": "write convert(value, number)",
    "tobool": "write convert(value, bool)",
    "toset": "write convert(value, set(string))",
    "tolist": "write convert(value, list(string))",
    "tomap": "write convert(value, map(string))",
    "templatefile": "read the text with file() and fill it in with a template block",
    "regex": "use regex_replace()",
}


class Call(Expression):
    def __init__(
        self, start: int, end: int, name: str, arguments: list[Expression], expands_last: bool
    ) -> None:
        self.start, self.end, self.name = start, end, name
        self.arguments, self.expands_last = arguments, expands_last

    def evaluate(self, scope: Scope) -> Value:
        try:
            scope.context.spend(8 + 3 * len(self.arguments))
            if scope.is_constant:
                fix = "compute the value in a locals block"
                raise error("not-constant", "a function cannot be called here", fix=fix)
            if self.name in _SPECIAL_FORMS:
                return self._special_form(self._expanded(scope), scope)
            function = functions.find(self.name)
            if function is None:
                fix = _TERRAFORM_ONLY.get(self.name) or scope.context.did_you_mean(
                    self.name, [*functions.names(), *_SPECIAL_FORMS]
                )
                raise error(
                    "unknown-function", f"Nomad has no function {quoted(self.name)}", fix=fix
                )
            return self._call(function, self._expanded(scope), scope)
        except HclError as failure:
            raise failure.at(scope.span(self)) from None

    def _expanded(self, scope: Scope) -> list[Expression]:
        if not self.expands_last:
            return self.arguments
        *leading, last = self.arguments
        items = last.evaluate(scope)
        if not isinstance(items, Series):
            raise mismatch('a list before "..."', items).at(scope.span(last))
        scope.context.spend(4 * len(items))
        return [*leading, *(Literal(last.start, last.end, item) for item in items)]

    def _check_count(self, given: int, wanted: int, *, or_more: bool = False) -> None:
        if given < wanted or (given > wanted and not or_more):
            takes = "takes at least" if or_more else "takes"
            cause = f"{self.name}() {takes} {plural(wanted, 'argument')}, not {given}"
            raise error("invalid-argument", cause)

    def _call(self, function: Function, arguments: list[Expression], scope: Scope) -> Value:
        context, fixed = scope.context, function.parameters
        self._check_count(len(arguments), len(fixed), or_more=function.rest is not None)
        values = []
        for position, argument in enumerate(arguments):
            value = argument.evaluate(scope)
            wanted = fixed[position] if position < len(fixed) else function.rest or ANY
            try:
                if value is None and not (function.takes_null and wanted == ANY):
                    raise error("invalid-argument", "the argument must not be null")
                context.spend(function.cost * size_of(value))
                values.append(convert(value, wanted, context))
            except HclError as failure:
                raise self._named(failure).at(scope.span(argument)) from None
        try:
            result = (
                function.run(context, *values) if function.uses_context else function.run(*values)
            )
        except HclError as failure:
            raise self._named(failure) from None
        if isinstance(result, str):
            limits.check_string_length(len(result))
            result = normalized(result)
        context.spend(1 if function.selects else size_of(result))
        if texts := [value for value in values[:2] if isinstance(value, str)]:
            context.calls.append((self.name, texts[-(self.name == "split")], result))
        if context.depends_on_machine:
            context.depends_on_machine = False
            message = f"{self.name}() depends on where Nomad is run, so the path is left relative"
            fix = "pass the directory in as a variable"
            context.warn("machine-dependent-path", message, scope.span(self), fix)
        if function.inspects is not None and context.runtime_references:
            found = references_in(values[function.inspects], scope)
            if found and not survives(found[0], result):
                warn_computed(f"{self.name}()", self, scope)
        return result

    def _named(self, failure: HclError) -> HclError:
        if isinstance(failure, LimitError):
            return failure
        problem = failure.problem
        return HclError(problem._replace(message=f"{self.name}(): {problem.message}"))

    def _special_form(self, arguments: list[Expression], scope: Scope) -> Value:
        if self.name == "convert":
            self._check_count(len(arguments), 2)
            target = read_type(arguments[1], scope, allow_any=True)
            return convert(arguments[0].evaluate(scope), target, scope.context)
        self._check_count(len(arguments), 1, or_more=self.name == "try")
        for argument in arguments:
            outcome = _attempt(argument, scope)
            if isinstance(outcome, HclError):
                cause = outcome.problem
                continue
            is_choice = self.name == "can" or argument is not arguments[-1]
            if is_choice and _is_undefined_name(argument, scope):
                warn_computed(f"{self.name}()", self, scope)
            return True if self.name == "can" else outcome
        if self.name == "can":
            return False
        # Nested calls would otherwise say the same thing once for each level.
        preface = "every argument of try() failed; the last: "
        raise error(cause.code, preface + cause.message.removeprefix(preface), cause.at, cause.fix)


def _attempt(expression: Expression, scope: Scope) -> Value | HclError:
    context = scope.context
    context.attempts += 1
    try:
        return expression.evaluate(scope)
    except LimitError:
        raise
    except HclError as failure:
        context.spend(STEPS_PER_FAILURE)
        return failure
    finally:
        context.attempts -= 1


def _is_undefined_name(expression: Expression, scope: Scope) -> bool:
    return (
        isinstance(expression, Reference)
        and expression.root not in ("var", "local")
        and expression.root not in scope.names
    )


def keyword(expression: Expression) -> str | None:
    """The word, if the expression is a single bare one."""
    return expression.root if isinstance(expression, Reference) and not expression.steps else None


def read_type(expression: Expression, scope: Scope, *, allow_any: bool) -> Type:
    """type = "string" | "number" | "bool" | "any" | ("list" | "set" | "map") "(" type ")"
    | "tuple" "(" "[" type, ... "]" ")" | "object" "(" "{" name "=" type, ... "}" ")"
    """
    scope.context.spend(5)
    word = keyword(expression)
    if word in _TYPE_NAMES:
        return _TYPE_NAMES[word]
    if word == "any" and allow_any:
        return ANY
    if isinstance(expression, Call) and len(expression.arguments) == 1:
        word, inner = expression.name, expression.arguments[0]
        if word in COLLECTION_KINDS:
            return composite(word, [read_type(inner, scope, allow_any=allow_any)])
        if word == "tuple" and isinstance(inner, TupleLiteral):
            parts = [read_type(item, scope, allow_any=allow_any) for item in inner.items]
            return composite(word, parts)
        if word == "object" and isinstance(inner, ObjectLiteral):
            return _object_type(inner, scope, allow_any)
    message, fix = "expected a type", "write one such as string, number, bool or list(string)"
    if word == "any":
        message, fix = 'Nomad does not accept "any" here', "give an exact type, or leave it out"
    elif word == "optional":
        message, fix = "Nomad does not accept optional()", "give the attribute in every value"
    elif isinstance(expression, Literal) and isinstance(expression.value, str):
        fix = "write the type without quotes"
    raise error("invalid-type", message, scope.span(expression), fix)


def _object_type(literal: ObjectLiteral, scope: Scope, allow_any: bool) -> Type:
    attributes = {}
    for key, member in literal.pairs:
        name = key.value if isinstance(key, Literal) else None
        # A bare word is the only key that is exactly as long as the name it gives.
        if not isinstance(name, str) or key.end - key.start != len(name):
            raise error(
                "invalid-type", "expected an attribute name without quotes", scope.span(key)
            )
        attributes[name] = read_type(member, scope, allow_any=allow_any)
    return object_of(attributes)
