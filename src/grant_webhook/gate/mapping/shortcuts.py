"""Turns the commonest expressions into plain functions, which take half the time of JMESPath's interpreter.

Any other is left to the library, and the tests hold these to its results.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from jmespath.functions import Functions

Search = Callable[[Any, Functions], Any]


def shortcut(node: Any) -> Search:
    """Raises NotImplementedError for a syntax tree that has none."""
    match node["type"], node.get("value"), node["children"]:
        case "field", name, _:
            return lambda value, _: value.get(name) if isinstance(value, dict) else None
        case "literal", literal, _:
            return lambda _value, _: literal
        case "current" | "identity", _, _:
            return lambda value, _: value
        case "index", index, _:
            return lambda value, _: (
                value[index] if isinstance(value, list) and -len(value) <= index < len(value) else None
            )
        case "slice", _, bounds:
            return lambda value, _: value[slice(*bounds)] if isinstance(value, list) else None
        case "comparator", "eq" | "ne" as test, [left, {"type": "literal", "value": str(text)}]:
            operand = shortcut(left)
            return lambda value, functions: (operand(value, functions) == text) == (test == "eq")
        case "function_expression", name, arguments:
            each = list(map(shortcut, arguments))
            return lambda value, functions: functions.call_function(name, [one(value, functions) for one in each])
        case "multi_select_list", _, members:
            each = list(map(shortcut, members))
            return lambda value, functions: None if value is None else [one(value, functions) for one in each]
        case kind, _, parts if kind in _JOINS:
            return reduce(_JOINS[kind], map(shortcut, parts))
    raise NotImplementedError


def _then(first: Search, second: Search) -> Search:
    return lambda value, functions: second(first(value, functions), functions)


def _or(first: Search, second: Search) -> Search:
    return lambda value, functions: second(value, functions) if _is_false(left := first(value, functions)) else left


def _and(first: Search, second: Search) -> Search:
    return lambda value, functions: left if _is_false(left := first(value, functions)) else second(value, functions)


def _for_each(first: Search, second: Search) -> Search:
    def search(value: Any, functions: Functions) -> Any:
        if not isinstance(members := first(value, functions), list):
            return None
        return [result for member in members if (result := second(member, functions)) is not None]

    return search


def _is_false(value: Any) -> bool:
    return value is False or value in (None, "", [], {})


_JOINS = {
    "subexpression": _then,
    "index_expression": _then,
    "pipe": _then,
    "or_expression": _or,
    "and_expression": _and,
    "projection": _for_each,
}
