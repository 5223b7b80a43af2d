"""A list that is kept in a temporary file, so that a plan for years of events needs no more memory than for a day's."""

import pickle
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import eq
from typing import Any, TypeVar, overload

T = TypeVar("T")


class Spool(Sequence[T]):
    """With a `key`, the items are sorted by it, and the last one with each key is kept."""

    def __init__(self, items: Iterable[T] = (), key: Callable[[T], str] | None = None) -> None:
        self._key = key
        self._file = sqlite3.connect("", check_same_thread=False)  # The console runs a plan in another thread.
        weakref.finalize(self, self._file.close)
        self._file.execute("CREATE TABLE items (key UNIQUE ON CONFLICT REPLACE, item)")
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            self._file.execute("INSERT INTO items VALUES (?, ?)", (self._key and self._key(item), pickle.dumps(item)))

    def __len__(self) -> int:
        return int(self._file.execute("SELECT count(*) FROM items").fetchone()[0])

    def __iter__(self) -> Iterator[T]:
        return self._read(0, -1)

    @overload
    def __getitem__(self, place: int) -> T: ...
    @overload
    def __getitem__(self, place: slice) -> list[T]: ...
    def __getitem__(self, place: int | slice) -> T | list[T]:
        wanted = range(len(self))[place]
        return next(self._read(wanted, 1)) if isinstance(wanted, int) else list(self._read(wanted.start, len(wanted)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    __hash__: Any = None

    def _read(self, start: int, count: int) -> Iterator[T]:
        rows = self._file.execute("SELECT item FROM items ORDER BY key, rowid LIMIT ? OFFSET ?", (count, start))
        return (pickle.loads(item) for (item,) in rows)  # noqa: S301 - only this object has written to the file
