"""A DynamoDB table whose items are plain dicts. DynamoDB's own notation for values stays in this file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from grant_webhook.aws.connection import Aws, AwsError, in_chunks, in_parallel
from grant_webhook.gate.times import iso

Item = dict[str, Any]

_MAX_KEYS_A_READ = 100


class Condition(NamedTuple):
    expression: str
    values: Mapping[str, Any] = {}


class Write(NamedTuple):
    is_done: bool
    blocker: Item  # The item that failed the condition. It is empty if there is none.


class Table:
    def __init__(self, aws: Aws, name: str) -> None:
        self.client = aws.dynamodb
        self.name = name

    def get(self, key: Item) -> Item | None:
        item = self.client.get_item(TableName=self.name, Key=_encode_all(key), ConsistentRead=True).get("Item")
        return decode(item) if item else None

    def get_many(self, keys: Iterable[Item]) -> Iterator[Item]:
        """The items that exist, in no order. The keys must be distinct."""
        chunks = in_chunks(keys, _MAX_KEYS_A_READ)
        return chain.from_iterable(in_parallel(lambda chunk: get_together({self: chunk})[self], chunks))

    def put(self, item: Item, condition: Condition | None = None) -> Write:
        return self._write(self.client.put_item, condition, {}, Item=_encode_all(item))

    def update(self, key: Item, expression: str, values: Item, condition: Condition | None = None) -> Write:
        return self._write(
            self.client.update_item, condition, values, Key=_encode_all(key), UpdateExpression=expression
        )

    def delete(self, key: Item, condition: Condition | None = None) -> Write:
        return self._write(self.client.delete_item, condition, {}, Key=_encode_all(key))

    def query(
        self, keys: Condition, index: str | None = None, *, backwards: bool = False, page_items: int | None = None
    ) -> Iterator[Item]:
        """Read the table consistently, or an index, which may lag."""
        options: dict[str, Any] = {"IndexName": index} if index else {"ConsistentRead": True}
        pages = self.client.get_paginator("query").paginate(
            TableName=self.name,
            KeyConditionExpression=keys.expression,
            ExpressionAttributeValues=_encode_all(keys.values),
            ScanIndexForward=not backwards,
            PaginationConfig={"PageSize": page_items} if page_items else {},
            **options,
        )
        return (decode(item) for page in pages for item in page["Items"])

    def _write(self, method: Callable[..., Any], condition: Condition | None, values: Item, **request: Any) -> Write:
        if condition:
            request |= {"ConditionExpression": condition.expression, "ReturnValuesOnConditionCheckFailure": "ALL_OLD"}
            values = {**values, **condition.values}
        if values:
            request["ExpressionAttributeValues"] = _encode_all(values)
        try:
            method(TableName=self.name, **request)
        except AwsError as error:
            if error.code != "ConditionalCheckFailedException":
                raise
            return Write(False, decode(error.response.get("Item", {})))
        return Write(True, {})


class Rows:
    """One type of row in the notices table, which has several."""

    def __init__(self, table: Table, record_type: str) -> None:
        self._table = table
        self._type = record_type

    def get(self, key: str) -> Item | None:
        return self._table.get(self._key(key))

    def get_many(self, keys: Iterable[str]) -> dict[str, Item]:
        return {item["record_key"]: item for item in self._table.get_many(map(self._key, dict.fromkeys(keys)))}

    def all(self, first: str = "", last: str = "") -> Iterator[Item]:
        """In the order of their keys: all, those with the prefix `first`, or those from there up to `last`."""
        if not first:
            return self._table.query(Condition("record_type = :type", {":type": self._type}))
        values = {":type": self._type, ":first": first, ":last": f"{last or first}~"}
        return self._table.query(Condition("record_type = :type AND record_key BETWEEN :first AND :last", values))

    def put(self, key: str, item: Item, condition: Condition | None = None) -> bool:
        return self._table.put(self._key(key) | item, condition).is_done

    def update(self, key: str, expression: str, values: Item, condition: Condition | None = None) -> None:
        self._table.update(self._key(key), expression, values, condition)

    def delete(self, key: str, condition: Condition | None = None) -> bool:
        return self._table.delete(self._key(key), condition).is_done

    def _key(self, key: str) -> Item:
        return {"record_type": self._type, "record_key": key}


def get_together(keys: Mapping[Table, Iterable[Item]]) -> dict[Table, list[Item]]:
    """Read up to 100 items, of one table or several, in one call."""
    client, items = next(iter(keys)).client, {table: list[Item]() for table in keys}
    wanted: Any = {one.name: {"Keys": list(map(_encode_all, keys[one])), "ConsistentRead": True} for one in keys}
    while wanted:  # DynamoDB reads at least one key each time, or raises.
        reply = client.batch_get_item(RequestItems=wanted)
        for table, found in items.items():
            found.extend(map(decode, reply["Responses"].get(table.name, ())))
        wanted = reply.get("UnprocessedKeys")
    return items


def decode(item: Mapping[str, Any]) -> Item:
    return {name: _decode(value) for name, value in item.items()}


def _decode(value: dict[str, Any]) -> Any:
    ((kind, content),) = value.items()
    if kind == "L":
        return list(map(_decode, content))
    return int(content) if kind == "N" else content


def _encode_all(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encode(value) for name, value in values.items() if value is not None}


def _encode(value: str | int | datetime | list[Any]) -> dict[str, Any]:
    match value:
        case str():
            return {"S": str(value)}
        case datetime():
            return {"S": iso(value)}
        case bool():
            return {"BOOL": value}
        case int():
            return {"N": str(value)}
        case list():
            return {"L": list(map(_encode, value))}
