"""What stops a post that would be wrong, and what races with one."""

import json

import pytest

from grant_webhook.aws.deliveries import Ending, Progress
from grant_webhook.delivery.endpoint import trouble_with
from grant_webhook.delivery.owed import end_early
from grant_webhook.lambdas import wiring
from grant_webhook.sources.reader import read_configuration
from tests.support import award


@pytest.fixture
def describe(sources_file, crm):
    """Gives the destination `crm` these keys, and returns it."""

    def describe(keys="", url=crm.url):
        sources_file.write_text(sources_file.read_text().replace(f'url = "{crm.url}"', f'url = "{url}"\n{keys}'))
        wiring.forget()
        return read_configuration(sources_file).destinations["crm"]

    return describe


def delivery(run):
    (one,) = run("events", "show", "evt_AWD-7781_3", "--json").json["destinations"]
    return one


def test_a_record_needs_no_body_of_its_own(app, crm, describe):
    describe('record = "hash(resource_id)"', url=crm.url + "/{record}")
    app.send(award())
    app.events()
    assert [json.loads(call.body)["event_id"] for call in crm.calls] == ["evt_AWD-7781_3"]


def test_a_form_is_made_only_of_an_object(app, run, crm, describe):
    describe('form = true\nbody = "event_id"')
    app.send(award())
    app.events()
    assert ("must give an object" in str(delivery(run)), crm.calls) == (True, [])


@pytest.mark.parametrize("stored", ["[]", '{"keys": 5}', "whsec_***"])
def test_nothing_is_posted_under_a_secret_that_was_spoilt_by_hand(app, crm, describe, stored):
    name = app.stack.destination_secrets.name("crm")
    app.stack.aws.call("secretsmanager", "PutSecretValue", SecretId=name, SecretString=stored)
    (trouble,) = trouble_with(app.stack, describe(), is_local=True)
    assert trouble.endswith("secret set --destination crm --generate`")
    app.send(award())
    app.events()
    assert crm.calls == []


def test_the_local_stack_does_not_even_connect_to_another_host(app, describe):
    (trouble,) = trouble_with(app.stack, describe(url="https://crm.example.org/hook"), is_local=True)
    assert trouble.startswith("the local stack posts only to localhost")


def test_a_skip_that_comes_just_after_the_delivery_is_too_late(app, crm):
    crm.status = 503
    app.send(award())
    app.events()
    (owed,) = app.stack.deliveries.owed()
    app.stack.deliveries.save_progress(owed.delivery, Progress(2, Ending.DELIVERED), app.stack.now())
    assert not end_early(app.stack, owed, Ending.SKIPPED, "by mistake")
    assert app.stack.deliveries.progress([owed.delivery])[owed.delivery.id].ending is Ending.DELIVERED
    assert "DELIVERY_SKIPPED" not in str(app.audit_lines())
