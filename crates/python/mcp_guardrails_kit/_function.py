"""A Python function as a tool: its schema, from its signature and docstring, and its arguments."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Any, Optional

from ._hints import Shape, Shapes, described, object_schema
from ._native import Admission, Outcome

# Where the description ends, in the styles of Google, NumPy and Sphinx.
SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises|Yields)(?::|\n-+)$|:(?:param|return|raise))",
    re.MULTILINE,
)


class Function:
    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        inner = getattr(call, "func", call)
        self.name: str | None = getattr(inner, "__name__", None)
        self.is_async = any(map(inspect.iscoroutinefunction, (call, type(call).__call__)))
        if inspect.isasyncgenfunction(call):
            raise TypeError(f"`{self.name}` is an async generator; a tool returns one result")
        docstring = inspect.getdoc(inner) or ""
        self.description = SECTION.split(docstring, maxsplit=1)[0].strip()
        sections = docstring[len(self.description) :]

        self._signature = inspect.signature(call)
        # What a `functools.partial` has fixed is the program's to choose, and not a model's.
        fixed = getattr(call, "keywords", {})
        parameters = [it for it in self._signature.parameters.values() if it.name not in fixed]
        source = inspect.unwrap(inner if inspect.isroutine(inner) else type(inner).__call__)
        shapes = Shapes(getattr(source, "__globals__", {}))
        self._fields = {
            it.name: described(self._shape(it, shapes), _meaning(it.name, sections))
            for it in parameters
        }
        required = [it.name for it in parameters if it.default is it.empty]
        self.schema = object_schema(self._fields, required)
        if shapes.definitions:
            self.schema["$defs"] = shapes.definitions

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a direct call, by name."""
        return dict(self._signature.bind(*args, **kwargs).arguments)

    def arguments(self, admission: Admission) -> dict[str, Any] | Outcome:
        """The admitted arguments as the types that the function declares, or else the call's end."""
        try:
            arguments = admission.arguments()
        except ValueError as error:
            return admission.not_run(str(error), error)
        for name, value in arguments.items():
            try:
                arguments[name] = self._fields[name].convert(value)
            except Exception as error:  # noqa: BLE001
                # Its message may quote the value, which could be a stranger's text.
                why = f"argument `{name}` is invalid: it does not fit its type"
                return admission.not_run(why, error)
        return arguments

    def _shape(self, parameter: inspect.Parameter, shapes: Shapes) -> Shape:
        place = f"the parameter `{parameter.name}` of `{self.name}`"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{place} cannot be given by name")
        if parameter.name == "self":
            raise TypeError(f"{place} needs an object; register the bound method")
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = parameter.default
        try:
            shape = shapes.of(Optional[hint] if default is None else hint)  # noqa: UP045
        except Exception as error:
            raise TypeError(f"{place} has no JSON Schema: {error}") from error
        is_plain = type(default) in (str, int, bool, type(None)) or (
            type(default) is float and math.isfinite(default)
        )
        return Shape({**shape.schema, "default": default}, shape.convert) if is_plain else shape


def _meaning(name: str, sections: str) -> str | None:
    """What a docstring says of a parameter: the rest of its entry, with the lines indented under it."""
    lead = rf":param (?:.+ )?{name}:|(?<= ){name}(?: \(.*\))?:|{name}(?: ?:.*)?(?=\n )"
    entry = re.search(rf"^( *)(?:{lead})(.*(?:\n\1 +\S.*)*)", sections, re.MULTILINE)
    return " ".join(entry[2].split()) if entry else None
