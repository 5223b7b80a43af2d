"""Sets the parts of a destination's secret: its signing key, URL, header and client secret. The others stay."""

import re
from collections.abc import Iterator
from datetime import timedelta

from grant_webhook.aws.connection import passing_over
from grant_webhook.aws.secrets import Keyring
from grant_webhook.aws.stack import Stack
from grant_webhook.connecting.secrets import SecretState, random_key, replace_key
from grant_webhook.delivery.endpoint import SECRET_FORM, NotReady, endpoint_of, is_header_value, out_of_reach
from grant_webhook.events import audit
from grant_webhook.gate.auth.keys import Key, live, tidy
from grant_webhook.gate.source import Destination
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.sources.validation import address_mistake

# What every Standard Webhooks library reads alike: padded base64 in the standard alphabet, of 24 bytes or more.
_KEY = re.compile(r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


def generate_key() -> str:
    return random_key(SECRET_FORM)


def plan_key(stack: Stack, destination: Destination, key: str, overlap: timedelta | None) -> Plan:
    """During an overlap, each request carries a signature by the old key and one by the new."""
    if not _KEY.fullmatch(key := tidy(key)):
        raise Failure(
            "Nothing was changed: the secret must be whsec_ and the base64 of 24 bytes or more. Try --generate."
        )
    stored = stack.destination_secrets.read(destination.name)
    keys, steps = replace_key(stack, destination.name, SECRET_FORM, stored.keys, key, overlap)
    plan = _plan(stack, destination, "signing secret", stored._replace(keys=keys))
    return plan._replace(action="secret set" if overlap is None else "secret rotate", steps=steps)


def plan_url(deployment: Deployment, destination: Destination, url: str) -> Plan:
    if destination.url:
        raise Failure(f"Nothing was changed: {destination.name} has a url in sources.toml. Remove that first.")
    if mistake := address_mistake(url := tidy(url), destination):
        raise Failure(f"Nothing was changed: the URL {mistake}")
    if why := out_of_reach(url, is_local=deployment.is_local):
        raise Failure(f"Nothing was changed: {why}.")
    stored = deployment.stack.destination_secrets.read(destination.name)
    return _plan(deployment.stack, destination, "URL", stored._replace(url=url))


def plan_header(deployment: Deployment, destination: Destination, value: str) -> Plan:
    stack, name = deployment.stack, destination.secret_header
    if not name:
        raise Failure(f'Nothing was changed: first give {destination.name} a secret_header, such as "Authorization".')
    value = tidy(value)
    if value.lower().startswith(f"{name.lower()}:"):  # The whole line was pasted.
        value = value[len(name) + 1 :].strip()
    if not is_header_value(value):
        raise Failure("Nothing was changed: a header's value must be one line of printable ASCII.")
    stored = stack.destination_secrets.read(destination.name)
    return _plan(stack, destination, f"{name} header", stored._replace(header=value))


def plan_client_secret(deployment: Deployment, destination: Destination, value: str) -> Plan:
    if not destination.oauth.token_url:
        raise Failure(f"Nothing was changed: first give {destination.name} an `oauth` in sources.toml.")
    stored = deployment.stack.destination_secrets.read(destination.name)
    return _plan(deployment.stack, destination, "client secret", stored._replace(client_secret=tidy(value)))


def destination_secret_state(stack: Stack, destination: Destination) -> SecretState:
    with passing_over("AccessDeniedException"):
        try:
            keyring, trouble = endpoint_of(stack, destination).secret, None
        except NotReady as error:
            keyring, trouble = stack.destination_secrets.read(destination.name), str(error)
        keys = live(keyring.keys, stack.now())
        return SecretState.of(destination.name, keys, trouble, never_set=not keys)
    return SecretState(destination.name, "no access", [])


def _plan(stack: Stack, destination: Destination, part: str, secret: Keyring) -> Plan:
    steps = [Step(Effect.STORED, detail=f"its {part}")]
    if not secret.keys:  # A receiver that trusts its URL or a header needs no key, but every request is signed.
        secret = secret._replace(keys=[Key(stack.new_id()[:8], generate_key())])
        steps.append(Step(Effect.STORED, detail="a signing secret, which is not shown: --generate makes one that is"))

    def run() -> Iterator[Step]:
        parts = {"url": secret.url, "header": secret.header, "client_secret": secret.client_secret}
        stack.destination_secrets.write(destination.name, secret.keys, **parts)
        audit.record(audit.Action.SECRET_SET, None, destination=destination.name, key_id=secret.keys[0].id, detail=part)
        yield from steps

    return Plan("secret set", f"Store a new {part} for {destination.name}. The next attempt uses it.", steps, run)
