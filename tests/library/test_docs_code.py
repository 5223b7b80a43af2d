"""Runs the code that the manual shows."""

import sqlite3
import tomllib
from contextlib import closing
from unittest.mock import Mock

import pytest

from grant_webhook.consumer import read_message
from grant_webhook.receiver import WebhookReceiver
from grant_webhook.seen import MemorySeenStore
from grant_webhook.sources.reader import preset
from tests.library.test_asgi import post
from tests.support import award, code_blocks, defined_in, signed


@pytest.fixture
def delivery():
    return signed(preset("grant"), award())


def test_the_handlers_store_the_message_shown_and_a_payment(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", str(tmp_path / "crm.db"))
    shown = code_blocks("docs/consuming.md", "json")[0]
    status = shown.replace("payment_made", "award_status_changed").replace(
        '"payload": {', '"payload": {"status": "paid", '
    )
    bodies = shown, status, shown
    defined_in("docs/consuming.md", "handler")({"Records": [{"body": body} for body in bodies]}, None)
    with closing(sqlite3.connect(tmp_path / "crm.db")) as database:
        assert database.execute("SELECT award, status FROM awards").fetchall() == [("AWD-7781", "paid")]
        assert database.execute("SELECT id, net FROM ledger").fetchall() == [("evt_001", "25000.00")]


def test_a_sume_run_is_confirmed(app, server):
    app.send(b'{"event": "run.completed", "request_id": "run_1", "payload": {"cost": 0.10}}', "sume")
    app.local.pump.settle()
    server.documents["/v1/format-runs/run_1"] = b'{"data": {"cost": 0.10}}'
    message = read_message(app.local.take(app.settings.events_queue_url)[0])
    assert defined_in("docs/consuming.md", "is_real")(message, server.url, "key")


def test_the_mounted_app_accepts(app, delivery):
    assert (
        post(defined_in("docs/embedding.md", "app"), "https://example.org/webhooks/grant", delivery).status_code == 202
    )


def test_the_library_enqueues_once(delivery):
    on_post, enqueue = defined_in("docs/embedding.md", "on_post"), Mock()
    assert [on_post(delivery.body, delivery.headers, enqueue)[0] for _ in range(2)] == [202, 200]
    assert enqueue.call_count == 1


def test_the_redis_store_sets_only_what_is_absent():
    redis = Mock(**{"set.side_effect": [True, None]})
    store = defined_in("docs/embedding.md", "RedisSeenStore")(redis)
    assert [store.add_if_absent("a", 60), store.add_if_absent("a", 60)] == [True, False]
    redis.set.assert_called_with("seen:a", 1, nx=True, ex=60)


def test_a_failure_before_the_commit_does_not_use_up_the_id(delivery):
    on_post = defined_in("docs/embedding.md", "on_post_durably")
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE seen (id TEXT PRIMARY KEY)")
        with pytest.raises(sqlite3.OperationalError):
            on_post(delivery.body, delivery.headers, db)
        db.execute("CREATE TABLE outbox (event, payload)")
        assert [on_post(delivery.body, delivery.headers, db) for _ in range(2)] == [202, 200]


def test_in_the_form_recipe_an_edited_submission_is_a_new_event():
    (table,) = tomllib.loads(code_blocks("docs/connecting.md", "toml")[-1])["sources"].values()
    receiver, form = (
        WebhookReceiver("token", MemorySeenStore(), preset=table),
        code_blocks("docs/connecting.md", "form")[0],
    )
    bodies = (form, form, form.replace("Youth", "Adult"))
    outcomes = [receiver.receive(body.encode(), {}, url="/forms?token=token").outcome for body in bodies]
    assert outcomes == ["ACCEPTED", "DUPLICATE", "ACCEPTED"]
