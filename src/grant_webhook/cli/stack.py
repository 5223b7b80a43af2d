"""The commands that make, build, test and extend a stack."""

import sys
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from grant_webhook.aws.stack import account_of, caller_arn
from grant_webhook.cli.confirmation import agreed
from grant_webhook.cli.options import Consent
from grant_webhook.cli.terminal import fields, say, table
from grant_webhook.deploy.own_queue import create_own_queue, plan_own_queue
from grant_webhook.deploy.project import PIN_FILE, installed_pin, refresh_generated_files, write_project
from grant_webhook.deploy.restore import Part, plan_restoration, take_back
from grant_webhook.doctor.check import Grade
from grant_webhook.doctor.deliveries import check_deliveries
from grant_webhook.doctor.setup import check_setup
from grant_webhook.events import audit
from grant_webhook.gate.source import DOCTOR
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import logging_as_operator


def init(
    folder: Annotated[Path, Argument(file_okay=False, help="The folder, which is created if need be.")],
    alarm_email: Annotated[str | None, Option(help="Where alarms go. Asked for if left out.")] = None,
) -> None:
    """Make a small repository to deploy from, with your sources, your settings and a pin of this package.

    A file that is already there is kept.
    """
    pin = installed_pin()
    written = write_project(folder, pin, lambda: _ask_for_address() if alarm_email is None else alarm_email)
    for name, is_new in written.items():
        say(f"{'Wrote' if is_new else 'Kept '} {folder / name}")
    if alarm_email and not written["samconfig.toml"]:
        say("--alarm-email was not used: set AlarmEmail in the samconfig.toml that was kept.", aside=True)
    if not written[PIN_FILE]:
        say(f"The {PIN_FILE} that was kept needs this line: {pin.requirement}", aside=True)
    elif "file://" in pin.requirement:
        say(f"The pin names a path on this machine. For CI, change it to a URL: {pin.requirement}", aside=True)
    say("Next, in that folder: sam build && sam deploy && grant-webhook doctor")


def _ask_for_address() -> str:
    if not sys.stdin.isatty():
        raise WrongCall("Nothing was changed: there is no terminal to ask on, so pass --alarm-email.")
    return str(typer.prompt("Which email address should alarms go to?", prompt_suffix=" ", err=True))


def template() -> None:
    """After a change of the pin, write this release's template.yaml and Makefile into the folder that `init` made."""
    written = refresh_generated_files(Path.cwd())
    say(f"Wrote {' and '.join(written)}. Next: sam build && sam deploy" if written else "Both files are up to date.")


def bundle(folder: Annotated[Path, Argument(file_okay=False, help="An empty folder to build into.")]) -> None:
    """Build one function's code. `sam build` runs this for you, in the folder that `init` made."""
    from grant_webhook.deploy.bundle import build  # noqa: PLC0415 - it needs Unix, and the other commands do not

    say(build(folder))


def doctor(
    consent: Consent,
    deployment: Deployment,
    large: Annotated[bool, Option("--large", help="Also send the largest bodies. The archive keeps them.")] = False,
    fire_alarm: Annotated[bool, Option("--fire-alarm", help="Also have a test alarm mailed.")] = False,
) -> None:
    """Test a running stack from outside, as a funder and an operator would. Exits with 1 if a check fails."""
    say(f"On {deployment.place}:", aside=True)
    changes = f"Send test deliveries to the reserved source {DOCTOR}. Your queues and destinations get none of them, "
    changes += f"but the archive keeps about {'17 MB' if large else '12 KB'} of them."
    if fire_alarm:
        changes += " Fire a test alarm."
    say(changes, aside=True)
    if not agreed(consent):
        return
    with logging_as_operator(deployment):
        audit.record(audit.Action.OPERATOR_ACTION, None, action="doctor", detail=changes)
    say("On a new stack, the check of the stream can take several minutes.", aside=True)
    grades = Counter[Grade]()
    results = chain(check_deliveries(deployment, large=large), check_setup(deployment, fire_alarm=fire_alarm))
    for grade, check, detail in results:
        grades[grade] += 1
        say(f"{grade:<11}  {check:<16}  {detail}")
    passed, failed = grades[Grade.PASSED] + grades[Grade.NOTED], grades[Grade.FAILED]
    say(f"{passed} passed, {failed} failed, {grades[Grade.NOT_CHECKED]} not checked.", gap=True)
    raise typer.Exit(1 if failed else 0)


def restore(consent: Consent, where: DeploymentOptions) -> None:
    """Take the records of a deleted stack into a new one of its name, for `sam deploy` to complete."""
    stack, aws = where.locate()
    restoration = plan_restoration(aws, stack)
    say(f"On account {account_of(caller_arn(aws))}, region {aws.region}, stack {stack}:")
    table(restoration.parts, Part._fields)
    if agreed(consent):
        say("Importing ...", aside=True)
        take_back(aws, restoration)
        say("The stack has its records back. Next, `sam build && sam deploy` adds the rest.")


def own_queue(source: str, consent: Consent, where: DeploymentOptions) -> None:
    """Create a queue for one source's events, with a policy for its consumer and an alarm."""
    if where.local:
        raise WrongCall("`dev` creates the queue of each source that has own_queue = true when it starts.")
    deployment = where.connect()
    is_switched_on = deployment.source(source).own_queue
    name = plan_own_queue(deployment.stack, source)
    say(f"On {deployment.place}: create the stack {name}, with a queue for {source}, a policy and an alarm.")
    if agreed(consent):
        say("Creating ...", aside=True)
        fields(create_own_queue(deployment.stack, source, name))
        if not is_switched_on:
            say(f"Next, set own_queue = true for {source} in sources.toml, and run `sam build && sam deploy`.")
