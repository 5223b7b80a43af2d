"""Loads only the command that is called, so that `--help` is instant, and turns errors into sentences."""

import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from grant_webhook.build import VERSION
from grant_webhook.words import harmless

# Each command's module in this package, and its summary. Under the command's name, the module has a function or,
# for a group, a dict that lists functions by heading.
EVERYDAY = {
    "status": ("status", "Say whether the stack is healthy."),
    "problems": ("status", "List and dismiss what needs attention."),
    "events": ("events", "List, show, export, import, replay and erase events."),
    "dead-letters": ("dead_letters", "List, show, replay and discard rejected deliveries."),
    "audit": ("events", "Show every decision about one event."),
    "console": ("console", "Look at the stack in a browser."),
    "secret": ("secret", "Set, rotate and list secrets."),
    "check": ("sources", "Validate sources.toml."),
    "doctor": ("stack", "Test a running stack from outside."),
}
SETTING_UP = {
    "init": ("stack", "Make a repository of your own to deploy from."),
    "presets": ("sources", "List the presets, or say how to connect one."),
    "dev": ("local", "Keep a local stack up on loopback."),
    "send": ("sources", "Sign a body as its sender would, and post it."),
    "verify": ("sources", "Say why a captured request does not verify."),
    "demo": ("local", "Send a day of callbacks through a local stack."),
}
RARE = {
    "invoke": ("local", "Run one Lambda event on a local stack."),
    "own-queue": ("stack", "Create a queue for one source's events."),
    "restore": ("stack", "Take back the records of a deleted stack."),
    "template": ("stack", "Update template.yaml after a change of the pin."),
    "bundle": ("stack", "Build one function. `sam build` runs this."),
}
COMMANDS = EVERYDAY | SETTING_UP | RARE


def _grouped(headings: Mapping[str, Iterable[str]]) -> type[TyperGroup]:
    """A group whose help lists its commands under headings. Typer's own panels load Rich, which takes too long."""

    class Grouped(TyperGroup):
        def format_commands(self, _context: Any, formatter: Any) -> None:
            for heading, names in headings.items():
                with formatter.section(heading):
                    formatter.write_dl([(name, self.commands[name].get_short_help_str(100)) for name in names])

    return Grouped


def main(arguments: list[str] | None = None) -> None:
    arguments, is_debugging = _without_debug(sys.argv[1:] if arguments is None else arguments)
    called = arguments[0] if arguments else None
    try:
        _app(called)(arguments, prog_name="grant-webhook")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # noqa: BLE001 - a user gets a sentence, and a traceback only on request
        told = f"{traceback.format_exc() if is_debugging else ''}{_sentence(error, called)}"
        typer.echo(harmless(told, but="\n"), err=True)
        sys.exit(getattr(error, "exit_code", 1))


def _without_debug(arguments: list[str]) -> tuple[list[str], bool]:
    """Take out `--debug`, which every command accepts. After `--` it is an ordinary argument, such as an id."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [argument for argument in arguments[:end] if argument != "--debug"]
    return options + arguments[end:], len(options) < end


def _sentence(error: Exception, called: str | None) -> str:
    if isinstance(error, ModuleNotFoundError):
        extra = "console" if called == "console" else "local"
        return f"`{called}` needs the extra `{extra}`: install this package again as grant-webhook[{extra}]."
    from grant_webhook.operations.errors import explain  # noqa: PLC0415 - it loads the SDK

    return explain(error)


def _app(called: str | None) -> typer.Typer:
    app = typer.Typer(
        cls=_grouped({"Every day": EVERYDAY, "Setting up": SETTING_UP, "Rarely": RARE}),
        help="Receives webhooks from funders and grant portals.",
        epilog="Add --debug to any command to see the traceback of an error.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    if called not in COMMANDS:
        for name, (_, summary) in COMMANDS.items():
            app.command(name, short_help=summary)(lambda: None)
        return app
    module, summary = COMMANDS[called]
    command = getattr(import_module(f"{__package__}.{module}"), called.replace("-", "_"))
    if callable(command):
        _add(app, command)
        return app
    headings = {heading: list(map(_name, functions)) for heading, functions in command.items()}
    group = typer.Typer(cls=_grouped(headings), help=summary, no_args_is_help=True)
    for function in chain(*command.values()):
        _add(group, function)
    app.add_typer(group, name=called)
    return app


def _add(app: typer.Typer, function: Callable[..., None]) -> None:
    from grant_webhook.cli.options import with_shared_options  # noqa: PLC0415 - it loads the SDK

    app.command(_name(function))(with_shared_options(function))


def _name(function: Callable[..., None]) -> str:
    return function.__name__.rstrip("_").replace("_", "-")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(VERSION)
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
