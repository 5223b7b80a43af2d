"""Finds a person, or any text, in what is stored, however the sender spelled it. Listing and erasure share it."""

import html
import json
import re
import unicodedata
from bisect import bisect_left, bisect_right
from codecs import BOM_UTF16_LE
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple, Self
from urllib.parse import unquote, unquote_plus

import jiter

from grant_webhook.aws.archive import Archive, Erased, Gone
from grant_webhook.events.event import Content, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.mapping.claims import Claim
from grant_webhook.gate.request import Envelope
from grant_webhook.operations.errors import WrongCall

IN_A_DUPLICATE = "a changed duplicate"

_CONTEXT_CHARACTERS = 20
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_ACCENT_OR_INVISIBLE = re.compile(r"[\u0300-\u036f\u00ad\u200b-\u200f\ufeff]")
# Unicode does not take these apart into a plain character and an accent.
_PLAIN = str.maketrans("\u2018\u2019\u02bc\u02bb\u00b4`\u2010\u2011\u2013øłđ\u0131", "''''''---oldi")


class Match(NamedTuple):
    before: str
    found: str
    after: str
    where: str | None = None  # If it is not in the event itself.

    def __str__(self) -> str:
        quote = self.before + self.found + self.after
        return f"in {self.where}: {quote}" if self.where else quote


class Sought(NamedTuple):
    """A person is a whole address, or the whole words of a name in any order. Other text may be part of a word."""

    text: str
    is_person: bool = False

    @classmethod
    def of(cls, containing: str | None, person: str | None) -> Self | None:
        if containing is not None and person is not None:
            raise WrongCall("Give --person or --containing, but not both.")
        if person is not None and not re.search(r"\w", person):
            raise WrongCall("--person needs a name or an address.")
        if containing is not None and not containing.strip():
            raise WrongCall("--containing needs some text.")
        pasted = re.search(r"<([^<>\s]+@[^<>\s]+)>", person or "")  # As in `Ann Lee <ann@example.org>`.
        text = pasted[1] if pasted else person or containing
        return cls(text, is_person=bool(person)) if text else None

    @property
    def is_a_name(self) -> bool:
        """A name may find other people too, so no command acts on one."""
        return self.is_person and "@" not in self.text

    def in_body(self, body: bytes) -> Match | None:
        """Letter case, and JSON, form and XML escapes, make no difference."""
        texts = _decodings(body)
        if self.is_person:  # Half an escape would pass for the end of a word, so all are undone at once.
            pattern, fold = _person_pattern(self.text), _unaccented
            # Twice, since JSON may hold JSON in a string.
            spellings = [_unescaped(_unescaped(html.unescape(unquote(raw)))) for raw in texts]
        else:
            pattern, fold = re.escape(_folded(self.text)), _folded
            spellings = [_unescaped(one) for raw in texts for one in (raw, unquote_plus(raw), html.unescape(raw))]
        matches = (_search(pattern, one, fold) or self._word_by_word(one) for one in dict.fromkeys(spellings))
        return next(filter(None, matches), None)

    def _word_by_word(self, text: str) -> Match | None:
        """An initial may be missing. The words may be in different fields, so each is quoted."""
        words = re.findall(r"\w[\w'\u2019]+", _unaccented(self.text)) if self.is_a_name else []
        found = list(takewhile(bool, (_search(_person_pattern(word), text, _unaccented) for word in words)))
        if not found or len(found) < len(words) or not found[0]:
            return None
        others = (str(one) for one in found[1:] if one and one.found not in str(found[0]))
        return found[0]._replace(after=" … ".join([found[0].after, *others]))

    def in_request(self, envelope: Envelope, claims: list[Claim]) -> Match | None:
        """Its events are searched too, since base64 or another charset hides the text in the bytes."""
        bodies = (envelope.request.body, *(claim.payload for claim in claims))
        return next(filter(None, map(self.in_body, bodies)), None)

    def in_record(self, archive: Archive, metadata: EventMetadata, content: Content) -> Match | None:
        """Raises Gone if its payload is. A request that brought only this event can hold more than the payload."""
        payload = archive.payload(metadata, content)
        body = Envelope.from_json(content.envelope).request.body if content.envelope else payload
        return self.in_body(payload) or (self.in_body(body) if body != payload else None)

    def in_expired(self, archive: Archive, metadata: EventMetadata) -> Match | None:
        return self.in_event(archive, StoredEvent(metadata, State.QUEUED, ""))

    def in_event(self, archive: Archive, event: StoredEvent, *, may_have_duplicates: bool = True) -> Match | None:
        """In the event or in a changed duplicate of it. Of an erased event, only the fields that were kept are left."""
        try:
            if match := self.in_record(archive, event.metadata, archive.content(event)):
                return match
        except Erased as erased:
            return self.in_body(jiter.to_json(erased.kept))
        except Gone:
            pass
        duplicates = archive.records(event.metadata.source, event.key.event_id, only_duplicates=True)
        for _, metadata, content in duplicates if may_have_duplicates else ():
            with suppress(Gone):
                if match := self.in_record(archive, metadata, content):
                    return match._replace(where=IN_A_DUPLICATE)
        return None


def _person_pattern(text: str) -> str:
    plain = _unaccented(text).strip()
    if "@" in plain:
        return rf"(?<!\w)(?<!\w[.+'-]){re.escape(plain)}(?!\w|[.-]\w)"
    words = r"[\s'.,()+-]*".join("'?".join(word) for word in re.findall(r"\w+", plain))
    return rf"""(?<!\w)(?<!\w'){words}(?!\w|"\s*:)"""  # A field can be named "grant" or "price", as a donor can.


def _search(pattern: str, text: str, fold: Callable[[str], str]) -> Match | None:
    """Search the folded text, and quote the text as it was."""
    if not (found := re.search(pattern, fold(text))):
        return None
    text = text.encode(errors="replace").decode()  # An escape can stand for half a character.
    places = range(len(text) + 1)
    start = bisect_right(places, found.start(), key=lambda place: len(fold(text[:place]))) - 1
    end = bisect_left(places, found.end(), key=lambda place: len(fold(text[:place])))
    return Match(text[:start][-_CONTEXT_CHARACTERS:], text[start:end], text[end:][:_CONTEXT_CHARACTERS])


def _decodings(body: bytes) -> list[str]:
    """A body that is not UTF-8 may have been refused, and kept as a dead letter."""
    body = body.removeprefix(BOM_UTF16_LE).replace(b"\0", b"")  # What is left of UTF-16 is Windows-1252, near enough.
    try:
        return [body.decode()]
    except UnicodeDecodeError:
        return [body.decode(encoding, errors="replace") for encoding in ("utf-8", "cp1252")]


def _unescaped(text: str) -> str:
    return _JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _unaccented(text: str) -> str:
    return _ACCENT_OR_INVISIBLE.sub("", unicodedata.normalize("NFKD", text.casefold().translate(_PLAIN))).lower()
