"""XML bodies. A DTD is refused, so no entity can be defined or expanded."""

import re
from typing import Any, NamedTuple
from xml.parsers import expat

from grant_webhook.gate.formats.json import Document, document_within, too_deep
from grant_webhook.gate.limits import MAX_XML_ELEMENTS
from grant_webhook.gate.outcome import Outcome, Refusal
from grant_webhook.gate.source import Body

# Whatever closes a construct is optional, so no match fails after a long scan.
_OPAQUE = rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
_QUOTED = rb"""(?:"[^"]*+"?|'[^']*+'?)"""
_TAG = rb"""(?s)%b|<(?P<closes>/?)(?P<name>(?:[\w.-]++:)?%%b)(?![^\s/>])(?:[^>"']++|%b)*+>?""" % (_OPAQUE, _QUOTED)
_ATTRIBUTE = rb"(\s(?:[\w.-]++:)?%%b\s*+=\s*+)%b" % _QUOTED


def parse(rule: Body, body: bytes, max_nesting: int) -> Document:
    builder = _Builder(rule.lists, max_nesting)
    parser = expat.ParserCreate("utf-8" if rule.charset else None)
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_dtd
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.text
    try:
        parser.Parse((body.decode(rule.charset).encode() if rule.charset else body).lstrip(), True)
    except Refusal:
        raise
    except expat.ExpatError as error:
        raise _malformed(f"the body is not XML: {error}") from None
    except (LookupError, ValueError):
        raise _malformed("the XML's encoding cannot be read: state it in body.charset") from None
    return document_within(builder.root, max_nesting)


def without_field(body: bytes, name: str) -> bytes:
    """Empty each element and attribute of that name. An element that is never closed takes the rest with it."""
    pattern = re.escape(name.removeprefix("@").encode())
    kept, start, depth = [], 0, 0
    for tag in re.finditer(_TAG % pattern, body):
        if not tag["name"] or (tag["closes"] and not depth):
            continue
        if not depth:
            kept += [body[start : tag.start()], b"<%b/>" % tag["name"]]
        if tag["closes"]:
            depth -= 1
        elif not tag[0].endswith(b"/>"):
            depth += 1
        start = tag.end()
    return re.sub(_ATTRIBUTE % pattern, rb'\1""', b"".join(kept) + (b"" if depth else body[start:]))


class _Element(NamedTuple):
    members: dict[str, Any]
    texts: list[str]


class _Builder:
    """Builds an object from the parser's events. Names lose their namespace prefix."""

    def __init__(self, lists: tuple[str, ...], max_nesting: int) -> None:
        self.root: dict[str, Any] = {}
        self._open = [_Element(self.root, [])]
        self._lists = lists
        self._max_nesting = max_nesting
        self._count = 0

    def start(self, _name: str, attributes: dict[str, str]) -> None:
        self._count += 1
        if self._count > MAX_XML_ELEMENTS:
            raise _malformed(f"the body has more than {MAX_XML_ELEMENTS} elements")
        if len(self._open) > self._max_nesting:
            raise too_deep()
        members = {}
        for name, value in attributes.items():
            if name.partition(":")[0] != "xmlns":
                # Two attributes can differ in their prefix alone, and then the second keeps it.
                key = f"@{_local(name)}"
                members[f"@{name}" if key in members else key] = value
        self._open.append(_Element(members, []))

    def text(self, text: str) -> None:
        self._open[-1].texts.append(text)

    def end(self, name: str) -> None:
        value, siblings, name = _value(self._open.pop()), self._open[-1].members, _local(name)
        if name not in siblings:
            siblings[name] = [value] if name in self._lists else value
        elif isinstance(siblings[name], list):
            siblings[name].append(value)
        else:
            siblings[name] = [siblings[name], value]


def _value(element: _Element) -> Any:
    members, text = element.members, "".join(element.texts)
    if not members:
        return text
    if text.strip():
        return members | {"#text": text}
    return None if members.get("@nil") in ("true", "1") else members


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _refuse_dtd(*_: object) -> None:
    raise _malformed("the XML has a DTD, which is not allowed")


def _malformed(detail: str) -> Refusal:
    return Refusal(Outcome.ERR_MALFORMED_JSON, detail)
