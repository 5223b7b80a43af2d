"""Says in plain words why a job could not be done, and what to do next. The commands and the console share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from grant_webhook.aws.connection import AwsError

DEV_IS_DOWN = "`grant-webhook dev` is not running at {address}: start it, or point AWS_ENDPOINT_URL at it."

_DENIED = ("AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation")
# Each service, and each way of signing in, has codes of its own. These are parts of them.
_BAD_CREDENTIALS = ("Token", "Credential", "SSO", "Login", "UnrecognizedClient", "InvalidAccessKeyId", "Signature")
_UNREACHABLE = ("EndpointConnectionError", "ConnectTimeoutError", "ProxyConnectionError", "SSLError")
_DROPPED = ("ConnectionClosedError", "ResponseStreamingError", "IncompleteReadError")
_THROTTLED = ("Throttl", "SlowDown", "ThroughputExceeded", "RequestLimitExceeded", "TooManyRequests")
_SETTINGS = {
    "NoCredentialsError": "No AWS credentials were found: sign in, pass --profile, or --local for `grant-webhook dev`.",
    "NoRegionError": "No AWS region is set: pass --region, or --local for `grant-webhook dev`.",
    "ProfileNotFound": "That AWS profile does not exist: check --profile and AWS_PROFILE.",
}
_SERVICES = {
    "cloudformation": "CloudFormation",
    "cloudwatch": "CloudWatch",
    "dynamodb": "DynamoDB",
    "logs": "CloudWatch Logs",
    "secretsmanager": "Secrets Manager",
}


class Failure(Exception):
    """Its text is for the operator."""

    exit_code = 1


class WrongCall(Failure):
    """The operator asked for something that makes no sense."""

    exit_code = 2


class NotFound(Failure):
    """The operator named something that is not there."""


def explain(error: Exception) -> str:
    if not isinstance(error, AwsError):
        return str(error)
    code, service = error.code, _SERVICES.get(error.service, error.service.upper())
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if code in _SETTINGS:
        return _SETTINGS[code]
    if code in _DENIED:
        call = f"{error.service}:{error.operation}"
        return f"You may not call {call}: ask for the stack's auditor, operator or eraser policy."
    if any(word in code for word in _BAD_CREDENTIALS):
        return "Your AWS credentials have expired or are not valid: sign in again."
    if is_unreachable(error):
        return f"{service} cannot be reached: check your network, --region and AWS_ENDPOINT_URL."
    if is_timeout(error):
        return f"{service} did not answer in time: check your network, and try again."
    if code in _DROPPED:
        return f"The connection to {service} was cut: check your network, and try again."
    if any(word in code for word in _THROTTLED):
        return f"{service} is getting too many requests from this account: try again in a minute."
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return f"{service} has a fault of its own (HTTP {status}): try again in a minute."
    return f"{service} refused {error.operation} with {code}: run `grant-webhook doctor` to check the stack."


@contextmanager
def needing_rights_to_deploy() -> Iterator[None]:
    """For a job that creates a stack. None of the stack's policies allows that, so the usual advice would be wrong."""
    try:
        yield
    except AwsError as error:
        if error.code not in _DENIED:
            raise
        call = f"{error.service}:{error.operation}"
        raise Failure(f"You may not call {call}: run this command with the rights that `sam deploy` needs.") from None


def is_unreachable(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.code in _UNREACHABLE


def is_timeout(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.code == "ReadTimeoutError"
