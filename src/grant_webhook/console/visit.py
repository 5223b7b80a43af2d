"""One request to the console: what it asks for, and its connection to the stack."""

from collections.abc import Mapping
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from grant_webhook.attention.problems import findings
from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.stack import Stack, stack_outputs
from grant_webhook.console.rendering import environment, link
from grant_webhook.events.lifecycle import State
from grant_webhook.lookup.selection import LISTED, DeadLetterSelection, Selection
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import DEV_IS_DOWN, WrongCall, explain, is_unreachable

_TYPED = ("person", "containing", "since", "until", "occurred_since", "occurred_until")


class Connection:
    """A connection to the stack that outlasts edits of sources.toml, a new sign-in, and a restart of `dev`."""

    def __init__(self, options: DeploymentOptions) -> None:
        self.options = options
        self._connected: dict[bool, Deployment] = {}
        # These are kept, so that a page about an outage needs no call.
        self.place = ""
        self.zone: tzinfo = UTC
        self._endpoint = self.deployment().stack.aws.endpoint

    def deployment(self, *, impatient: bool = True) -> Deployment:
        if (connected := self._connected.get(impatient)) is None:
            connected = self.options.connect(impatient=impatient)
            self.place, self.zone, self._connected[impatient] = connected.place, connected.zone, connected
        if self.options.local:  # `dev` may have been started again since, on another file.
            settings, aws = connected.stack.settings, connected.stack.aws
            return Deployment(Stack(settings, aws), stack_outputs(aws, settings.stack), self.options.sources)
        return connected.afresh()

    def recover_from(self, error: Exception) -> None:
        """Connect anew next time, since the SDK keeps credentials that have expired."""
        if isinstance(error, AwsError):
            self._connected = {}

    def explain(self, error: Exception) -> str:
        if self.options.local and is_unreachable(error):
            return DEV_IS_DOWN.format(address=self._endpoint)
        return explain(error)


class Query(dict[str, str]):
    """A URL's parameters, without the empty ones. They are not trimmed, since an id may end in a space."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        super().__init__({name: value for name, value in parameters.items() if value})

    def required(self, name: str) -> str:
        if name not in self:
            raise WrongCall(f"This address is incomplete: it lacks `{name}`.")
        return self[name]

    def trimmed(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def events(self, zone: tzinfo) -> Selection:
        if "state" in self and self["state"] not in tuple(State):
            raise WrongCall(f"There is no such state. Allowed: {', '.join(LISTED)}.")
        return Selection.typed(
            zone,
            event_ids=self._ids or tuple(event_id for _, event_id in self.picked),
            picked=self.picked,
            source=self.get("source"),
            resource=self.get("resource"),
            event_type=self.trimmed("type"),
            states=[State(self["state"])] if "state" in self else None,
            **{name: self.trimmed(name) for name in _TYPED},
        )

    def letters(self, deployment: Deployment) -> DeadLetterSelection:
        """With `problem`, only the dead letters that it covers."""
        ids, dates = self._ids, (self.trimmed("since"), self.trimmed("until"))
        if "problem" in self:  # No id is empty, so a problem with no dead letters selects none.
            ids = tuple(one.dead_letter for one in findings(deployment, self["problem"]) if one.dead_letter) or ("",)
        return DeadLetterSelection.typed(deployment.zone, self.get("source"), self.get("reason"), *dates)._replace(
            ids=ids
        )

    @property
    def picked(self) -> tuple[tuple[str, str], ...]:
        """The source and the id of each row that was ticked. Each is a parameter, as `pick3=grant/evt_1`."""
        ticked = (value.partition("/") for name, value in self.items() if name.startswith("pick"))
        return tuple((source, event_id) for source, _, event_id in ticked)

    @property
    def _ids(self) -> tuple[str, ...]:
        return (self["id"],) if "id" in self else ()


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.here = request.url.path.rpartition("/")[2] or "./"  # This page's relative address.
        self.asked = Query(request.query_params)
        self.connection: Connection = request.app.state.connection

    @property
    def came_from(self) -> str:
        """The relative address of the page that linked to this one. It is the overview if that is not known."""
        return self.request.headers.get("referer", "").partition(self.request.app.state.root)[2] or "./"

    @cached_property
    def deployment(self) -> Deployment:
        """Its calls give up within seconds, unless the operator has chosen to wait."""
        return self.connection.deployment(impatient="wait" not in self.asked)

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        common = {
            "root": self.request.app.state.root,
            "here": self.here,
            "place": self.connection.place,
            "aim": self.connection.options.aim,
            "asked": self.asked,
        }
        html = environment(self.connection.zone).get_template(f"{template}.html").render(common | values)
        return HTMLResponse(html, status_code)

    def redirect(self, page: str, **query: object) -> Response:
        return RedirectResponse(link(page, **query), 303)
