"""The `console` command."""

import secrets
from typing import Annotated

from typer import Option

from grant_webhook.cli.terminal import say
from grant_webhook.console.app import create_console
from grant_webhook.console.visit import Connection
from grant_webhook.net.loopback import listen, serve
from grant_webhook.operations.deployment import DeploymentOptions


def console(
    where: DeploymentOptions, port: Annotated[int, Option(help="The port. By default, any free one.")] = 0
) -> None:
    """Serve the console to your browser, on loopback, until interrupted."""
    connection, token = Connection(where), secrets.token_urlsafe(24)
    with listen(port) as socket:
        say(f"The console of {connection.place}.", aside=True)
        say("Whoever has this address can use it as you, until you press Ctrl-C:", aside=True)
        # Printed, not opened: a browser's command line is visible to the machine's other users.
        say(f"http://127.0.0.1:{socket.getsockname()[1]}/{token}/")
        serve(create_console(connection, token), socket)
