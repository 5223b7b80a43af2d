"""Makes every call to AWS, and overlaps their waits. The SDK's errors become `AwsError`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, cached_property, partial
from itertools import chain, islice
from threading import Lock
from typing import TYPE_CHECKING, Any, Self, TypeVar

import botocore.session
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.handlers import add_retry_headers
from botocore.paginate import Paginator

if TYPE_CHECKING:
    from concurrent.futures import Future

    from types_boto3_cloudformation import CloudFormationClient
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_logs import CloudWatchLogsClient
    from types_boto3_s3 import S3Client
    from types_boto3_secretsmanager import SecretsManagerClient
    from types_boto3_sns import SNSClient
    from types_boto3_sqs import SQSClient
    from types_boto3_sts import STSClient

T = TypeVar("T")
R = TypeVar("R")

MAX_PARALLEL_CALLS = 16
_MAX_BYTES_AHEAD = 8 * 1024 * 1024
_READING = ("Get", "BatchGet", "Query", "List", "Head", "Describe")

# These mean that the request itself is wrong. Any other error, even a missing permission, may pass or be mended.
_INCURABLE = ("InvalidMessageContents", "InvalidParameterValue", "KeyTooLongError", "ValidationException")


class AwsError(Exception):
    """Names the call and the error code. AWS's own message is left out, since it can quote the request."""

    def __init__(self, service: str, operation: str, code: str, response: dict[str, Any] | None = None) -> None:
        super().__init__(f"{service}:{operation} failed with {code}")
        self.service = service
        self.operation = operation
        self.code = code
        self.response = response or {}

    @property
    def is_incurable(self) -> bool:
        return self.code in _INCURABLE


@contextmanager
def passing_over(*codes: str) -> Iterator[None]:
    """End the block quietly at an error that has one of these codes."""
    try:
        yield
    except AwsError as error:
        if error.code not in codes:
            raise


class Aws:
    """`aws.s3.put_object(...)` is typed like boto3's, but goes through `call`. Clients are built on first use."""

    cloudformation: "CloudFormationClient"
    cloudwatch: "CloudWatchClient"
    dynamodb: "DynamoDBClient"
    logs: "CloudWatchLogsClient"
    s3: "S3Client"
    secretsmanager: "SecretsManagerClient"
    sns: "SNSClient"
    sqs: "SQSClient"
    sts: "STSClient"

    def __init__(
        self,
        call_timeout_seconds: float = 10,
        attempts: int = 3,
        *,
        profile: str | None = None,
        region: str | None = None,
        local_endpoint: str | None = None,
    ) -> None:
        """With `local_endpoint`, every call goes there, and with made-up credentials."""
        for service in Aws.__annotations__:
            setattr(self, service, _Service(self, service))
        self._profile = profile
        self._clients: dict[str, Any] = {}
        self._lock = Lock()
        self.paginator = cache(self._paginator)  # Its model is slow to read, and a listing needs dozens.
        self._options: dict[str, Any] = {"region_name": region or os.environ.get("AWS_REGION")}
        self._config = Config(
            connect_timeout=call_timeout_seconds / 2,
            read_timeout=call_timeout_seconds,
            retries={"mode": "standard", "total_max_attempts": attempts},
            max_pool_connections=MAX_PARALLEL_CALLS,
            parameter_validation=False,  # AWS validates again, and the tests do.
            user_agent="grant-webhook",  # botocore's own is put together twice for each call.
        )
        if local_endpoint:
            credentials = {"aws_access_key_id": "local", "aws_secret_access_key": "local"}
            self._options = {"region_name": "us-east-1", "endpoint_url": local_endpoint, **credentials}
            self._config = self._config.merge(Config(proxies={}, s3={"addressing_style": "path"}))

    def call(self, service: str, operation: str, **parameters: Any) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = getattr(self.client(service), xform_name(operation))(**parameters)
            if "Body" in reply:  # Reading can fail too.
                reply["Body"] = reply["Body"].read()
        except ClientError as error:
            raise AwsError(service, operation, error.response["Error"].get("Code", ""), error.response) from None
        except BotoCoreError as error:
            raise AwsError(service, operation, type(error).__name__) from None
        return reply

    def read_only(self) -> Self:
        """The same connection, on which any call that could change something raises RuntimeError."""

        def call(service: str, operation: str, **parameters: Any) -> dict[str, Any]:
            if not operation.startswith(_READING):
                raise RuntimeError(f"A preview tried to call {service}:{operation}")
            return self.call(service, operation, **parameters)

        guarded = copy(self)
        vars(guarded).update({service: _Service(guarded, service) for service in Aws.__annotations__}, call=call)
        return guarded

    def _paginator(self, service: str, operation: str) -> Any:
        """botocore's own paginator, made to fetch each page through `call`."""
        with self._lock:
            rules = self._session.get_paginator_model(service).get_paginator(operation)
            model = self._session.get_service_model(service).operation_model(operation)
        return Paginator(partial(self.call, service, operation), rules, model)

    @property
    def region(self) -> str:
        return str(self.client("cloudformation").meta.region_name)

    @property
    def endpoint(self) -> str:
        return str(self.client("cloudformation").meta.endpoint_url)

    def client(self, service: str) -> Any:
        with self._lock:  # A session is not safe across threads. Its clients are.
            if service not in self._clients:
                self._clients[service] = self._session.create_client(service, config=self._config, **self._options)
            return self._clients[service]

    @cached_property
    def _session(self) -> botocore.session.Session:
        session = botocore.session.Session(profile=self._profile)
        # Its two headers only tell AWS which attempt this is, and each header of each call is costly to handle.
        session.unregister("request-created", add_retry_headers)
        return session


class _Service:
    """Stands in for a botocore client, and hands each of its methods to `Aws`."""

    def __init__(self, aws: Aws, name: str) -> None:
        self._aws = aws
        self._name = name

    def __getattr__(self, method: str) -> Any:
        return partial(self._aws.call, self._name, _operation_name(method))

    def get_paginator(self, method: str) -> Any:
        return self._aws.paginator(self._name, _operation_name(method))


def _operation_name(method: str) -> str:
    return method.title().replace("_", "")


def in_parallel(function: Callable[[T], R], items: Iterable[T], size: Callable[[T], int] = lambda _: 0) -> Iterator[R]:
    """Like `map`, on several threads. It works only a little ahead, by count and by `size` in bytes."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    if len(first) <= 1:
        yield from map(function, first)
        return

    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 - a single event's reply needs no threads

    ahead: deque[tuple[Future[R], int]] = deque()
    with ThreadPoolExecutor(MAX_PARALLEL_CALLS) as pool:
        for item in chain(first, remaining):
            ahead.append((pool.submit(function, item), size(item)))
            while len(ahead) == MAX_PARALLEL_CALLS or sum(weight for _, weight in ahead) > _MAX_BYTES_AHEAD:
                yield ahead.popleft()[0].result()
        while ahead:
            yield ahead.popleft()[0].result()


def in_chunks(items: Iterable[T], length: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, length)):
        yield chunk
