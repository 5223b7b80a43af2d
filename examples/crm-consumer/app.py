"""Keeps each award's current status in a CRM that has `GET` and `PUT /awards/{id}`."""

import os
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import urllib3
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.parameters import get_secret

from grant_webhook.consumer import read_message
from grant_webhook.contract import EventType

logger = Logger(service="crm-consumer")


class CrmRefused(Exception):
    """After a 429 or any other refusal, SQS brings the message back, and holds its award's later ones."""


def handler(event: dict[str, Any], context: Any) -> PartialItemFailureResponse:
    processor = SqsFifoPartialProcessor(skip_group_on_error=True, logger=logger)
    processor.raise_on_entire_batch_failure = False
    return process_partial_response(event, upsert_award, processor, context)


def upsert_award(record: SQSRecord) -> None:
    message = read_message(record.body)
    # Ids are per source, and a payload is missing only once it has been erased.
    if (message.source, message.event_type) != ("grant", EventType.AWARD_STATUS_CHANGED) or not message.payload:
        return
    path = f"/awards/{quote(str(message.resource_id), safe='')}"
    # The queue gives an award's messages to one function at a time, so nothing comes between these two calls.
    version, held = message.version or "", crm("GET", path) or {}
    if version >= (held.get("version") or ""):
        # A PUT can be repeated. For a POST, send `message.idempotency_key`.
        crm("PUT", path, {"status": message.payload["status"], "version": version})


def crm(method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    headers = {"Authorization": f"Bearer {get_secret(os.environ['CRM_TOKEN_SECRET'])!s}"}
    # A message's two calls must fit the function's 30 seconds.
    response = urllib3.request(
        method, os.environ["CRM_URL"] + path, json=body, headers=headers, timeout=10, retries=False
    )
    if method == "GET" and response.status == HTTPStatus.NOT_FOUND:
        return None
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise CrmRefused(f"{method} answered {response.status}")
    return response.json() if method == "GET" else None
