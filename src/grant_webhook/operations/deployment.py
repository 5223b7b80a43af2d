"""Finds the stack that a command acts on: a deployed one, or a running `dev`."""

import os
import shlex
import tomllib
from collections.abc import Mapping
from datetime import UTC, tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from grant_webhook.aws.cloudformation import StackDescription, describe_stack
from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.aws.settings import DEFAULT_STACK, Settings
from grant_webhook.aws.stack import Stack, account_of, caller_arn
from grant_webhook.gate.source import Destination, Source
from grant_webhook.gate.times import time_zone
from grant_webhook.operations.errors import DEV_IS_DOWN, Failure, WrongCall, is_unreachable
from grant_webhook.sources.catalog import Catalog
from grant_webhook.words import choose_from

DEV_ENDPOINT = "http://127.0.0.1:8788"

# How long one call may take, with its retry, where somebody is looking at a blank page meanwhile.
IMPATIENT_SECONDS = 5.0


class DeploymentOptions(NamedTuple):
    """What the user said. What is left out comes from samconfig.toml, then from AWS's own settings."""

    stack: str | None = None
    profile: str | None = None
    region: str | None = None
    config_env: str = "default"
    local: bool = False
    sources: Path | None = None

    def aim(self, command: str) -> str:
        """Add these options to a command line, so that it acts on the same stack when it is pasted."""
        changed = (name for name in self._fields if getattr(self, name) != self._field_defaults[name])
        given = {f"--{name.replace('_', '-')}": getattr(self, name) for name in changed}
        return with_options(command, [flag if value is True else f"{flag}={value}" for flag, value in given.items()])

    def locate(self, *, impatient: bool = False) -> tuple[str, Aws]:
        """Return the stack's name, and a connection to its account."""
        if self.local:
            if self.stack not in (None, DEFAULT_STACK) or self.config_env != "default":
                raise WrongCall("--local has one stack: leave out --stack and --config-env.")
            endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
            is_loopback = urlsplit(endpoint).hostname in ("127.0.0.1", "localhost")
            seconds = IMPATIENT_SECONDS if impatient else 60
            return DEFAULT_STACK, Aws(seconds, attempts=1, local_endpoint=endpoint if is_loopback else DEV_ENDPOINT)
        saved = _sam_parameters(self.config_env)
        account = {"profile": self.profile or saved.get("profile"), "region": self.region or saved.get("region")}
        aws = Aws(IMPATIENT_SECONDS / 2, attempts=2, **account) if impatient else Aws(10, attempts=3, **account)
        return self.stack or saved.get("stack_name", DEFAULT_STACK), aws

    def connect(self, source: str | None = None, *, impatient: bool = False) -> "Deployment":
        """Refuses a `source` that the stack has never had, so that a typo does not look like "nothing found"."""
        name, aws = self.locate(impatient=impatient)
        try:
            description = describe_stack(aws, name)
        except AwsError as error:
            if not (self.local and is_unreachable(error)):
                raise
            description = None
        if description is None and self.local:
            raise Failure(DEV_IS_DOWN.format(address=aws.endpoint))
        if description is None:
            hint = "check --stack and --region or, if it was deleted, run `restore`"
            raise Failure(f"There is no stack {name} in {aws.region}: {hint}.")
        try:
            settings = Settings.from_outputs(description.outputs)
        except ValueError:
            advice = "run `sam build && sam deploy`"
            raise Failure(f"The stack {name} is incomplete, or older than this package: {advice}.") from None
        deployment = Deployment(Stack(settings, aws), description.outputs, self.sources)
        deployment.description = description
        if source is not None:
            deployment.check_has_had(source)
        return deployment


class Deployment:
    """A stack, with the sources.toml at hand and the identity of whoever is acting on it."""

    def __init__(self, stack: Stack, outputs: dict[str, str], sources: Path | None = None) -> None:
        self.stack = stack
        self.outputs = outputs
        self.is_local = "LocalSources" in outputs
        self.catalog = Catalog(sources or Path(outputs.get("LocalSources", "sources.toml")))
        self._url = outputs["WebhookUrl"].rpartition("/")[0]

    @property
    def described(self) -> Mapping[str, Source]:
        """The sources of sources.toml. There are none where that file is not at hand, as for an auditor."""
        return self.catalog.all if self.catalog.path.exists() else {}

    @property
    def destinations(self) -> Mapping[str, Destination]:
        return self.catalog.destinations if self.described else {}

    @property
    def zone(self) -> tzinfo:
        """Where the organisation is. A date that an operator types means that day there."""
        name = self.stack.settings.time_zone
        try:
            return time_zone(name) or UTC
        except ValueError:
            raise Failure(f"The stack's TimeZone, {name}, is not a name such as America/New_York.") from None

    def afresh(self) -> "Deployment":
        """The same stack and connection, with nothing remembered of sources.toml or of what the stack holds."""
        fresh = Deployment(Stack(self.stack.settings, self.stack.aws), self.outputs, self.catalog.path)
        fresh.caller = self.caller
        return fresh

    def source_names(self) -> list[str]:
        """Every source that sources.toml describes, or that the stack holds anything of."""
        unverified = self.stack.dead_letters.sources(authentic=False)
        return sorted({*self.described, *known_sources(self.stack), *unverified})

    def check_has_had(self, source: str) -> None:
        if source not in self.described and source not in (names := self.source_names()):
            raise WrongCall(f"This stack has no source {source}. {choose_from(source, names)}")

    def url(self, source: str) -> str:
        return f"{self._url}/{source}"

    def source(self, name: str) -> Source:
        return find_source(self.catalog, name)

    @cached_property
    def caller(self) -> str:
        return caller_arn(self.stack.aws)

    @cached_property
    def description(self) -> StackDescription:
        if description := describe_stack(self.stack.aws, self.stack.settings.stack):
            return description
        raise Failure("The stack has just been deleted.")

    @property
    def place(self) -> str:
        where = "the local stack" if self.is_local else f"account {account_of(self.caller)}"
        return f"{where}, region {self.stack.aws.region}, stack {self.stack.settings.stack}"


def with_options(command: str, options: list[str]) -> str:
    words = shlex.split(command)
    end = words.index("--") if "--" in words else len(words)
    return shlex.join([*words[:end], *options, *words[end:]])


def find_source(catalog: Catalog, name: str) -> Source:
    if name not in catalog.all:
        raise WrongCall(f"{catalog.path} has no source {name}. {choose_from(name, catalog.all)}")
    return catalog.all[name]


def _sam_parameters(config_env: str) -> dict[str, str]:
    path = Path("samconfig.toml")
    try:
        environments = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise Failure(f"{path} is not valid UTF-8 TOML: {error}.") from None
    if config_env != "default" and config_env not in environments:
        raise Failure(f"{path} has no section {config_env}.")
    commands = environments.get(config_env, {})
    return {**commands.get("global", {}).get("parameters", {}), **commands.get("deploy", {}).get("parameters", {})}


def known_sources(stack: Stack) -> list[str]:
    """Every source that has had an authentic delivery, whether or not sources.toml still names it."""
    return sorted({*stack.archive.sources(), *stack.dead_letters.sources(authentic=True)})
