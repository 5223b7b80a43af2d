"""A replay goes where the source's events go now, however often it is asked for."""

from tests.replay.steps import flags, key_of, send_each
from tests.support import award

FIRST = "evt_AWD-7781_1"


def own_queue(app, source):
    return app.settings.events_queue_url.replace(".fifo", f"-for-{source}.fifo")


def test_after_a_source_gets_its_own_queue_its_replays_and_pending_events_go_there(app, run, redeploy):
    send_each(app, 1)
    app.send(award(2))
    name = own_queue(app, "grant").rpartition("/")[2]
    app.stack.aws.call("sqs", "CreateQueue", QueueName=name, Attributes={"FifoQueue": "true"})
    redeploy("own_queue = true")
    run("events", "replay", FIRST, "--yes")
    assert app.events() == []
    assert sorted(flags(app.events(own_queue(app, "grant")))) == [(1, "replay"), (2, "")]


def test_after_a_sources_queue_is_deleted_its_replays_go_to_the_shared_one_and_block_nothing(app, run, redeploy):
    app.send(award(1), "private")
    assert flags(app.events(own_queue(app, "private"))) == [(1, "")]
    redeploy(private="own_queue = false")
    app.stack.aws.call("sqs", "DeleteQueue", QueueUrl=own_queue(app, "private"))
    run("events", "replay", FIRST, "--yes")
    app.send(award(2), "private")
    assert flags(app.events()) == [(1, "replay"), (2, "")]


def test_a_removed_sources_events_stay_off_the_shared_queue(wait, app, run, sources_file, redeploy):
    app.send(award(1), "private")
    wait(minutes=16)
    redeploy()
    sources_file.write_text('[sources.grant]\npreset = "grant"')
    assert app.events() == []
    assert flags(app.events(own_queue(app, "private"))) == [(1, "")]


def history_of(app, event_id):
    reply = app.stack.aws.call(
        "dynamodb", "GetItem", TableName=app.settings.inbox_table, Key=key_of(event_id), ConsistentRead=True
    )
    return reply["Item"]["history"]["L"]


def test_an_events_history_is_bounded_and_the_log_has_the_rest(app, run):
    send_each(app, 1)
    for _ in range(27):
        run("events", "replay", FIRST, "--yes")
        assert len(app.events()) == 1
    app.audit_lines()
    assert len(history_of(app, FIRST)) <= 50
    outcomes = [step["outcome"] for step in run("audit", FIRST, "--json").json]
    assert outcomes == ["ACCEPTED", "QUEUED", *["REPLAY_REQUESTED", "QUEUED"] * 27]
