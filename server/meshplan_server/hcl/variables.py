"""Input variables: their declarations, the values given for them, and their validation."""

from collections.abc import Iterator, Mapping, Sequence

from meshplan_server.base.problems import FileProblem
from meshplan_server.base.source import Source, Span

from .bodies import Attribute, Block, Body
from .calls import read_type
from .context import Context, Expression, Scope, Varying, evaluate, members_of
from .conversion import convert, paid_type_of, to_bool, to_string
from .expression_parser import ExpressionParser
from .expressions import Loop
from .json_parser import JsonString
from .problems import HclError, LimitError, error, quoted
from .references import GetAttribute, Reference, Step
from .text import check_text, is_identifier, normalized
from .types import NUMBER, STRING, Type
from .values import Value


class Variable:
    def __init__(self, name: str, span: Span) -> None:
        self.name = name
        self.span = span
        self.type: Type | None = None
        self.value: Value = None
        self.is_set = False
        self.is_given = False  # by more than its default
        self.is_broken = False  # an error has been reported, which later ones would only repeat
        self.value_span = span
        self.rules: list[tuple[Attribute, str]] = []  # condition and message


class Variables:
    """Settles every variable of a job file into `context.variables`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._declared: dict[str, Variable] = {}

    def declare(self, block: Block) -> None:
        """variable "name" { type = ...  default = ...  description = ...  validation { ... } }"""
        variable = self._add(block.labels[0], block.span)
        if not is_identifier(variable.name):
            fix = "use letters, digits, underscores and dashes, and begin with a letter"
            self._context.error("invalid-variable", "this is not a valid name", block.span, fix)
        settings, rules = block.body.known_content(
            ("type", "default", "description"), {"validation": 0}
        )
        try:
            if description := settings.get("description"):
                _constant_string(description)
            if written := settings.get("type"):
                variable.type = read_type(written.unquoted(), written.scope, allow_any=False)
            if default := settings.get("default"):
                self._set_default(variable, default)
            for rule in rules:
                variable.rules.append(_read_rule(variable.name, rule))
        except HclError as failure:
            self._fail(variable, failure.at(block.span))

    def declare_each(self, block: Block) -> None:
        """variables { name = default ... }"""
        for default in block.body.assignments():
            variable = self._add(default.name, default.name_span)
            try:
                self._set_default(variable, default)
            except HclError as failure:
                self._fail(variable, failure)

    def assign_texts(self, texts: Mapping[str, str], *, must_be_declared: bool) -> None:
        """Takes values from `-var` or the environment."""
        for name, text in texts.items():
            variable = self._declared.get(name)
            if variable is None:
                if must_be_declared:
                    self._undeclared(name, None)
                continue
            variable.is_given = True
            try:
                self._set(variable, self._read_text(variable, text), variable.span)
            except HclError as failure:
                self._fail(variable, failure.at(variable.span))

    def assign_file(self, body: Body) -> None:
        for attribute in body.assignments():
            variable = self._declared.get(attribute.name)
            if variable is None:
                self._undeclared(attribute.name, attribute.name_span)
                continue
            variable.is_given = True
            try:
                self._set(variable, _constant(attribute), attribute.value_span)
            except HclError as failure:
                self._fail(variable, failure)

    def settle(self) -> None:
        stand_ins = self._context.stand_ins
        for name, variable in self._declared.items():
            self._context.variables[name] = variable.value
            if variable.is_broken:
                continue
            if stand_ins and not variable.is_given and stand_ins.covers(name, variable.is_set):
                self._context.variables[name] = stand_ins.for_variable(name, variable.type)
            elif stand_ins and not variable.is_given and variable.value == "":
                # An empty default that its own rules refuse is surely set by the deploy.
                self._context.variables[name] = (
                    stand_ins.for_variable(name, variable.type)
                    if self._breaches(variable)
                    else stand_ins.for_empty_default(name)
                )
            elif variable.is_set:
                for problem in self._breaches(variable):
                    self._context.report(problem)
            else:
                message = f"the variable {quoted(name)} has no value"
                fix = "give it a default, or set it with -var, -var-file or NOMAD_VAR_<name>"
                self._context.error("unset-variable", message, variable.span, fix)

    def _add(self, name: str, span: Span) -> Variable:
        variable = Variable(name, span)
        if self._declared.setdefault(name, variable) is not variable:
            message = f"the variable {quoted(name)} is declared twice"
            self._context.error("duplicate-variable", message, span, "remove one of the two")
        return variable

    def _fail(self, variable: Variable, failure: HclError) -> None:
        variable.is_broken = True
        self._context.report(failure.problem)

    def _undeclared(self, name: str, span: Span | None) -> None:
        if self._context.stand_ins and self._context.stand_ins.may_lack_declarations:
            return
        message = f"a value is given for {quoted(name)}, but the job declares no such variable"
        fix = self._context.did_you_mean(name, self._declared) or "declare it in a variable block"
        self._context.error("unknown-variable", message, span, fix)

    def _set_default(self, variable: Variable, default: Attribute) -> None:
        stand_ins = self._context.stand_ins
        if stand_ins and stand_ins.set_default_aside(variable.name, default.value_span):
            return
        self._set(variable, _constant(default), default.value_span)
        if variable.type is None:
            variable.type = paid_type_of(variable.value, self._context)

    def _set(self, variable: Variable, value: Value, span: Span) -> None:
        try:
            if variable.type is not None:
                value = convert(value, variable.type, self._context)
        except LimitError as failure:
            raise failure.at(span) from None
        except HclError as failure:
            raise _about(variable, failure.problem, span) from None
        variable.value, variable.value_span, variable.is_set = value, span, True

    def _read_text(self, variable: Variable, text: str) -> Value:
        # The text may be secret, so errors point at the declaration and never into the text.
        source = Source(variable.name, text)
        try:
            check_text(text)
            if variable.type in (None, STRING, NUMBER):
                return normalized(text)
            expression = ExpressionParser(source, self._context).whole_expression()
            return expression.evaluate(Scope(self._context, source, is_constant=True))
        except HclError as failure:
            raise _about(variable, failure.problem, variable.span) from None

    def _breaches(self, variable: Variable) -> list[FileProblem]:
        """What the variable's own validation rules say against its value."""
        context, problems = self._context, []
        files, context.files = context.files, None
        for condition, message in variable.rules:
            try:
                if not to_bool(condition.value()):
                    cause = f"the value of {quoted(variable.name)} fails validation: {message}"
                    problems.append(error("invalid-variable", cause, variable.value_span).problem)
            except HclError as failure:
                problems.append(failure.at(condition.value_span).problem)
        context.files = files
        return problems


def _about(variable: Variable, problem: FileProblem, span: Span) -> HclError:
    code = problem.code if problem.code == "limit-exceeded" else "invalid-variable"
    message = f"the value of the variable {quoted(variable.name)} is unsuitable: {problem.message}"
    return error(code, message, span, problem.fix)


def _constant(attribute: Attribute) -> Value:
    scope = Scope(attribute.scope.context, attribute.scope.source, is_constant=True)
    result = evaluate(attribute.expression, scope)
    return result.first if isinstance(result, Varying) else result


def _constant_string(attribute: Attribute) -> str:
    try:
        return to_string(_constant(attribute))
    except HclError as failure:
        raise failure.at(attribute.value_span) from None


def _read_rule(name: str, block: Block) -> tuple[Attribute, str]:
    """validation { condition = ...  error_message = "A sentence." }"""
    required: Sequence[str] = ("condition", "error_message")
    settings, _ = block.body.known_content(required, {})
    if len(settings) != len(required):
        message = 'a validation block needs "condition" and "error_message"'
        raise error("invalid-validation", message, block.span)
    condition = settings["condition"]
    references = list(_free_references(condition.expression, condition.scope, frozenset()))
    for reference in references:
        is_own = reference.root == "var" and reference.first_name == name
        if not is_own or not isinstance(reference.steps[0], GetAttribute):
            message = "a condition can refer only to its own variable"
            raise error("invalid-validation", message, condition.scope.span(reference))
    if not references:
        message = "a condition must refer to its own variable"
        raise error("invalid-validation", message, condition.value_span)
    text = _constant_string(settings["error_message"])
    span = settings["error_message"].value_span
    if not text.strip():
        raise error("invalid-validation", "the error message must not be blank", span)
    if not text.endswith((".", "?", "!")) or (text[0].isalpha() and not text[0].isupper()):
        cause = "the error message must be a whole sentence"
        fix = 'begin with a capital and end with "."'
        refusal = error("invalid-validation", cause, span, fix).problem
        condition.scope.context.unfinished_sentences.append(refusal)
    return condition, text


def _free_references(node: object, scope: Scope, bound: frozenset[str]) -> Iterator[Reference]:
    """The references in a syntax tree that no loop within it binds."""
    if isinstance(node, Reference):
        if node.root not in bound:
            yield node
    elif isinstance(node, JsonString):
        yield from _free_references(node.template(scope), scope, bound)
    elif isinstance(node, (list, tuple)):
        for child in node:
            yield from _free_references(child, scope, bound)
    elif isinstance(node, (Expression, Step)):
        loop = getattr(node, "loop", None)
        if isinstance(loop, Loop):
            yield from _free_references(loop.collection, scope, bound)
            bound |= {loop.key_name or loop.value_name, loop.value_name}
        yield from _free_references(members_of(node), scope, bound)
