"""The expressions of `sources.toml`: JMESPath, and the functions that describing a sender needs beside its own."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from fnmatch import fnmatchcase
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

import jiter
import jmespath
from jmespath.functions import Functions, signature

from grant_webhook.gate.mapping.fields import moment, without_varying
from grant_webhook.gate.mapping.shortcuts import Search, shortcut
from grant_webhook.gate.outcome import Outcome, Refusal
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import EventRules
from grant_webhook.gate.times import EPOCH, iso, time_zone

Hmac = Callable[[str], str | None]

_NO_REQUEST = Request(b"", {}, EPOCH)
_NO_RULES = EventRules()
# These read the request, so they mean nothing in an expression over a message or a row.
REQUEST_FUNCTIONS = ("header", "query", "body", "arrival_time", "hmac")


class Evaluator(Functions):
    """Evaluates expressions against the events of one request. JMESPath takes each `_func_NAME` as a function."""

    def __init__(
        self, request: Request = _NO_REQUEST, body: Any = None, rules: EventRules = _NO_RULES, hmac: Hmac | None = None
    ) -> None:
        self._request = request
        self._body = body
        self._rules = rules
        self._hmac = hmac
        self._is_comparing = False
        self.read_content = self.read_clock = False  # Whether the latest result called hash(), and arrival_time().

    def first(self, alternatives: Iterable[str], value: Any) -> Any:
        """Return the first result that is neither null nor blank text, or else one that is."""
        blank = None
        for expression in alternatives:
            self.read_content = self.read_clock = False
            search, self._is_comparing = _compiled(expression)
            try:
                result = self._exact(search(_comparable(value), self)) if self._is_comparing else search(value, self)
            except (ValueError, TypeError, ArithmeticError, RecursionError):
                # The library's message would quote the payload.
                raise Refusal(Outcome.ERR_CONTRACT_VIOLATION, f"{expression} met a value of the wrong type") from None
            if isinstance(result, str) and not result.strip():
                blank = result
            elif result is not None:
                return result
        return blank

    def holds(self, condition: str, value: Any) -> bool:
        """Refuse any result but true or false. A typo gives null, which must not drop every event in silence."""
        result = self.first([condition], value)
        if not isinstance(result, bool):
            gave = "null" if result is None else "a value"
            raise Refusal(Outcome.ERR_CONTRACT_VIOLATION, f"{condition} gave {gave}, and must give true or false")
        return result

    def _exact(self, value: Any) -> Any:
        return _converted(value, _Fraction, lambda fraction: fraction.digits) if self._is_comparing else value

    @cached_property
    def _comparable_body(self) -> Any:
        return _comparable(self._body)

    @cached_property
    def _body_hash(self) -> str:
        return self._hash(self._body)

    def _hash(self, value: Any) -> str:
        return sha256(jiter.to_json(without_varying(value, self._rules.varies))).hexdigest()[:32]

    @signature({"types": []})
    def _func_header(self, names: str) -> str | None:
        return self._request.header(names)

    @signature({"types": []})
    def _func_query(self, name: str) -> str | None:
        return self._request.parameter(name)

    @signature()
    def _func_body(self) -> Any:
        return self._comparable_body if self._is_comparing else self._body

    @signature()
    def _func_arrival_time(self) -> str:
        self.read_clock = True
        return iso(self._request.received_at)

    @signature({"types": []})
    def _func_hash(self, value: Any) -> str | None:
        self.read_content = True
        if value is None:
            return None
        # Every event of a batch may ask for the body's.
        return self._body_hash if value is self._func_body() else self._hash(self._exact(value))

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str | None:
        """Keep a fraction's digits, and keep null from becoming an id that events would share."""
        return value if value is None or isinstance(value, str) else jiter.to_json(self._exact(value)).decode()

    @signature({"types": []}, {"types": []})
    def _func_split(self, text: Any, separator: Any) -> list[str] | None:
        return None if text is None else str.split(text, separator)  # A TypeError for anything but text.

    @signature({"types": ["string", "null"]}, {"types": ["number"]})
    def _func_truncate(self, text: str | None, length: int) -> str | None:
        return text and text[:length]

    @signature({"types": []})
    def _func_lower(self, text: Any) -> str | None:
        return None if text is None else str.lower(text)

    @signature({"types": []}, {"types": []})
    def _func_multiply(self, number: Any, factor: Any) -> Any:
        """Exact, since these are sums of money. Either may be written as text."""
        if number is None or factor is None:
            return None
        texts = list(map(str, self._exact([number, factor])))
        if not all(re.fullmatch(r"-?[0-9]{1,40}(\.[0-9]{1,40})?", text) for text in texts):
            raise TypeError
        exact = Context(prec=MAX_PREC)
        digits = f"{exact.normalize(exact.multiply(*map(Decimal, texts))):f}"
        product = jiter.from_json(digits.encode(), float_mode="lossless-float")
        return _comparable(product) if self._is_comparing else product

    @signature({"types": []}, {"types": []})
    def _func_get(self, container: Any, name: Any) -> Any:
        return container.get(name) if isinstance(container, dict) and isinstance(name, str) else None

    @signature({"types": []})
    def _func_time(self, value: Any) -> Any:
        """Return the value if it reads as a time, so that an odd one can fall through to the next alternative."""
        try:
            if value is not None:
                moment(value, time_zone(self._rules.timezone))
        except ValueError:
            return None
        return value

    @signature({"types": ["string"]})
    def _func_hmac(self, text: str) -> str | None:
        return self._hmac(text) if self._hmac else None

    @signature({"types": [], "variadic": True})
    def _func_combine(self, *parts: Any) -> str | None:
        """Give null if a part is missing, so that two incomplete events never share an id."""
        texts = []
        for part in self._exact(list(parts)):
            if type(part) not in (str, int, jiter.LosslessFloat) or part == "":
                return None
            texts.append(str(part).replace("%", "%25").replace(":", "%3A"))
        return ":".join(texts)


class _Fraction(float):
    """A fraction is parsed as its digits, which JMESPath does not take for a number. This is both."""

    def __init__(self, digits: jiter.LosslessFloat) -> None:
        self.digits = digits


def _comparable(value: Any) -> Any:
    return _converted(value, jiter.LosslessFloat, _Fraction)


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _converted(member, kind, convert) for name, member in value.items()}
    if isinstance(value, list):
        return [_converted(member, kind, convert) for member in value]
    return convert(value) if isinstance(value, kind) else value


@cache
def _compiled(expression: str) -> tuple[Search, bool]:
    """Return its search, and whether it may compare numbers: it compares with something other than a 'text'."""
    parsed, is_comparing = jmespath.compile(expression), bool(re.search(r"(?:[=!]=|[<>]=?+)\s*+[^']", expression))
    with suppress(NotImplementedError):
        return shortcut(parsed.parsed), is_comparing
    return lambda value, functions: parsed.search(value, jmespath.Options(custom_functions=functions)), is_comparing


def matches(patterns: Iterable[str], event_type: str) -> bool:
    """Whether a type is one of these, or fits one that is a pattern, such as `charge.*`."""
    return any(event_type == pattern or fnmatchcase(event_type, pattern) for pattern in patterns)


@cache
def syntax_tree(expression: str) -> Any:
    return jmespath.compile(expression).parsed


@cache
def names_read(function: str, expressions: tuple[str, ...]) -> list[str]:
    """Return the names that these expressions pass to `header()` or to `query()`."""
    trees = [syntax_tree(expression) for expression in expressions if function in expression]
    return [call["children"][0]["value"] for tree in trees for call in calls(tree) if call["value"] == function]


def functions_called(*expressions: str) -> set[str]:
    return {call["value"] for expression in expressions if expression for call in calls(syntax_tree(expression))}


def calls(node: Any) -> Iterator[Any]:
    """Yield every function call in a syntax tree."""
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node
        for child in node["children"]:
            yield from calls(child)


def members_read(name: str, node: Any) -> Iterator[str]:
    """Yield each `member` that a syntax tree reads as `name.member`, where `name` is a field of the top object."""
    if not isinstance(node, dict) or node["type"] == "expref":
        return
    children = node["children"]
    if node["type"] == "subexpression" and [one["type"] for one in children[:2]] == ["field", "field"]:
        yield from (children[1]["value"],) if children[0]["value"] == name else ()
    # In these, the later children read what the first one gave.
    is_chain = node["type"].endswith(("subexpression", "index_expression", "projection", "pipe"))
    for child in children[:1] if is_chain else children:
        yield from members_read(name, child)
