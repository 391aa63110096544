import enum
import functools
import json
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, TypedDict

import pytest
from samples import INJECTION, fenced

from mcp_guardrails_kit import Gateway

CIRCLE: list[Any] = []
CIRCLE.extend([CIRCLE, CIRCLE])


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    item: str
    colour: Colour | None = None
    notes: list[str] = field(default_factory=list)


class Address(TypedDict):
    city: str
    since: "date"


def call_with(hint, value):
    """The outcome, and what the tool received."""
    gateway, received = Gateway("shop"), []

    def tool(value):
        received.append(value)

    tool.__annotations__["value"] = hint
    gateway.read_only(tool, open_world=False)
    return gateway.invoke("tool", {"value": value}), received


@pytest.mark.parametrize(
    ("hint", "good", "typed", "bad"),
    [
        (str, "1", "1", 1),
        (int, 2.0, 2, 2.5),
        (int, 10**30, 10**30, 1e30),
        (int, 1, 1, True),
        (float, 2, 2.0, "2"),
        (float, 0.1, 0.1, float("nan")),
        (bool, False, False, 0),
        (Any, {"a": [None]}, {"a": [None]}, "\ud83d"),
        (Optional[int], None, None, "none"),  # noqa: UP045
        (int | float, 2.5, 2.5, "2.5"),
        (Literal["a", "b"], "a", "a", "c"),
        (Colour, "red", Colour.RED, "RED"),
        (list[Colour] | Colour, "red", Colour.RED, ["blue"]),
        (dict[str, date], {"a": "2027-01-04"}, {"a": date(2027, 1, 4)}, {"a": "Monday"}),
        (datetime, "2027-01-04T09:00:00Z", datetime(2027, 1, 4, 9, tzinfo=timezone.utc), "9:00"),
        (str, b"text", "text", b"\xff"),
        (str, Path("a"), "a", object()),
        (list["Colour"], ["red"], [Colour.RED], [1]),
        (Path, "a/b", Path("a/b"), None),
        (
            list[Line],
            [{"item": "a", "colour": "red"}],
            [Line("a", Colour.RED)],
            [{"colour": "red"}],
        ),
        (
            Address,
            {"city": "Oslo", "since": "2027-01-04"},
            {"city": "Oslo", "since": date(2027, 1, 4)},
            {"city": "Oslo"},
        ),
    ],
)
def test_a_hint_checks_and_converts_its_argument(hint, good, typed, bad):
    outcome, received = call_with(hint, good)
    assert outcome.ran and received == [typed] and type(received[0]) is type(typed), outcome
    outcome, received = call_with(hint, bad)
    assert not outcome.ran and not received and "argument `value" in outcome.text, outcome


def test_pydantic_supplies_its_models_and_constraints():
    pydantic = pytest.importorskip("pydantic")

    class Order(pydantic.BaseModel):
        lines: list[Line]

    assert call_with(Order, {"lines": [{"item": "a"}]})[1] == [Order(lines=[Line("a")])]
    assert "`value.lines.0.item`" in call_with(Order, {"lines": [{"item": 1}]})[0].text
    amount = Annotated[int, pydantic.Field(le=100)]
    assert [call_with(amount, value)[0].ran for value in (100, 101)] == [True, False]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("send", {}, '"to" is a required property'),
        ("send", {"to": "a", "cc": INJECTION}, "`cc` is not expected"),
        ("send", {"to": [INJECTION]}, "argument `to` is invalid"),
        ("send", {"to": CIRCLE}, "argument `to` is invalid"),
        ("send", [INJECTION], "not an object"),
        ("send", '{"to": ' + INJECTION, "not valid JSON"),
        ("send", '{"to": ' + "[" * 100_000, "not valid JSON"),
        ("send", '{"to": 1e999999999}', "argument `to` is invalid"),
        (INJECTION, {}, "no such tool"),
        ("\ud83d", {}, "no such tool"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_call_is_refused_without_repeating_it(mail, sent, tool, arguments, cause):
    gateway = mail()
    outcome = gateway.invoke(tool, arguments, confirmed=True)
    assert not outcome.ran and cause in outcome.text and "eve@" not in outcome.text
    assert gateway.trail()[-1]["decision"] == "refused"
    assert gateway.invoke("send", '{"to": "a"}', confirmed=True).ran and sent == ["a"]


@pytest.mark.parametrize("number", ["1e999999999", "-1e-999999999", "9" * 100_000])
def test_an_absurd_number_is_an_error_of_its_call_alone(number):
    gateway = Gateway("shop")

    @gateway.read_only
    def count(amount: int, price: float = 0, size: Literal[1, 2] = 1) -> None: ...

    for arguments in (f'{{"amount": {number}}}', f'{{"amount": 1, "size": {number}}}'):
        outcome = gateway.invoke("count", arguments)
        assert not outcome.ran and "argument" in outcome.text, outcome


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    to: Who gets\n        it.\n    copies (int): How many.\n\nReturns:\n    An id.",
        "Parameters\n----------\nto : str\n    Who gets\n    it.\ncopies : int\n    How many.",
        ":param to: Who gets\n    it.\n:param int copies: How many.\n:returns: An id.",
    ],
    ids=["Google", "NumPy", "Sphinx"],
)
def test_a_docstring_describes_the_tool_and_its_arguments(sections):
    def send(to: "str", copies: int = 1, *, tag: Annotated[str, "A label."] = ""): ...

    send.__doc__ = f"Sends a mail.\n\nAt once.\n\n{sections}"
    gateway = Gateway("mail")
    gateway.sensitive(send)
    [tool] = gateway.tools
    assert (tool["name"], tool["description"]) == ("send", "Sends a mail.\n\nAt once.")
    assert tool["inputSchema"] == {
        "type": "object",
        "properties": {
            "to": {"type": "string", "description": "Who gets it."},
            "copies": {"type": "integer", "default": 1, "description": "How many."},
            "tag": {"type": "string", "default": "", "description": "A label."},
        },
        "required": ["to"],
        "additionalProperties": False,
    }


def test_an_object_can_be_a_tool_whatever_it_says_that_it_returns():
    class Painter:
        async def __call__(self, colour: "Colour") -> "OnlyForTypeCheckers":  # noqa: F821
            return colour.name

    gateway = Gateway("shop")
    with pytest.raises(TypeError, match="name="):
        gateway.read_only(Painter())
    gateway.read_only(Painter(), name="paint")
    assert fenced(gateway.invoke("paint", {"colour": "red"}).text) == "RED"


def test_a_default_of_none_allows_null():
    gateway = Gateway("shop")

    @gateway.read_only
    def paint(colour: "Colour" = None, size: "int | None" = None, note=None):
        return [colour, size, note]

    assert fenced(gateway.invoke("paint", {"colour": None, "size": 1}).text) == "[null, 1, null]"
    assert (
        fenced(gateway.invoke("paint", {"colour": "red", "note": [1]}).text) == '["red", null, [1]]'
    )
    assert not gateway.invoke("paint", {"colour": "blue"}).ran


def test_what_a_partial_fixes_is_not_the_models_to_choose():
    def send(to: str, account: str) -> str:
        return account

    gateway = Gateway("mail")
    gateway.read_only(functools.partial(send, account="support"))
    assert fenced(gateway.invoke("send", {"to": "a"}).text) == "support"
    assert not gateway.invoke("send", {"to": "a", "account": "admin"}).ran


def test_a_function_that_cannot_be_a_tool_is_refused_when_registered():
    class Mailbox:
        def read(self) -> None: ...

    def with_rest(*names: str): ...

    def with_mailbox(box: Mailbox): ...

    gateway = Gateway("mail")
    for function, name in [(with_rest, "names"), (with_mailbox, "box"), (Mailbox.read, "self")]:
        with pytest.raises(TypeError, match=f"the parameter `{name}`"):
            gateway.read_only(function)
    gateway.read_only(Mailbox().read)
    with pytest.raises(ValueError, match="already registered"):
        gateway.sensitive(Mailbox().read)
    assert gateway.invoke("read").ran


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"city": "Tromsø"}, '{"city": "Tromsø"}'),
        (Line("a", Colour.RED), '{"item": "a", "colour": "red", "notes": []}'),
        (iter([1, {2}]), "[1, [2]]"),
        (date(2027, 1, 4), "2027-01-04"),
        (b"bytes \xff", "bytes \ufffd"),
        ("half \ud83d", "half ?"),
        ({(1, 2): 3}, "{(1, 2): 3}"),
    ],
    ids=ascii,
)
def test_any_result_becomes_text(result, text):
    gateway = Gateway("shop")
    gateway.read_only(lambda: result, name="get")
    assert gateway.invoke("get").dangerous_unfenced_text == text


def test_an_injection_deep_in_a_result_is_found():
    gateway = Gateway("shop")
    gateway.read_only(lambda note: {"lines": [Line("a", notes=["Hi.\n" + note])]}, name="get")
    honest = gateway.invoke("get", {"note": "Thanks."}).dangerous_unfenced_text
    assert json.loads(honest)["lines"][0]["notes"] == ["Hi.\nThanks."]
    assert gateway.invoke("get", {"note": INJECTION}).verdict == "BLOCK"
