"""An export names each event that was changed or removed, and nothing that the product itself has done."""

import json
from hashlib import sha256
from itertools import count

import pytest

from grant_webhook.aws.archive import record_key, request_key
from tests.model.local import model_stack
from tests.replay.steps import batch, charge, expire, key_of, payment, plan, refusal
from tests.support import Harness, award


@pytest.fixture(params=["true", "false"], ids=["locked", "not locked"])
def either(request, sources_file):
    with model_stack(sources_file, lambda _: None, ReorderWindowSeconds=0, KeepRecords=request.param) as local:
        yield Harness(local, [])


class Victim:
    """One stored event, and what an administrator can do to it."""

    def __init__(self, app, event_id, source):
        self.app, self.bucket, self.metadata = app, app.stack.archive.bucket, app.entry(event_id, source).metadata
        self.record, self.request = record_key(self.metadata), request_key(self.metadata)
        self._item = {"TableName": app.settings.inbox_table, "Key": key_of(event_id, source)}

    def rewrite(self, key, old=b"25000", new=b"95000", *, only_version=False):
        body = self.bucket.get(key)
        assert old in body
        if only_version:
            self.destroy(key)
        self.bucket.overwrite(key, body.replace(old, new))

    def destroy(self, key):
        for version in self.bucket.versions(key):
            self.bucket.delete_version(version.key, version.id, bypass_lock=True)

    def delete_item(self):
        self.app.stack.aws.call("dynamodb", "DeleteItem", **self._item)

    def edit_item(self, name, old, new):
        item = self.app.stack.aws.call("dynamodb", "GetItem", **self._item, ConsistentRead=True)["Item"]
        assert old in item[name]["S"]
        edited = item | {name: {"S": item[name]["S"].replace(old, new)}}
        self.app.stack.aws.call("dynamodb", "PutItem", TableName=self._item["TableName"], Item=edited)

    def forge_erasure(self):
        note = b'{"at":"2027-01-01T00:00:00Z","caller":"someone","reason":"asked"}'
        self.destroy(self.record)
        self.bucket.overwrite(self.record, b'{"format":1,"erased":%b,"event":%b}' % (note, self.metadata.to_json()))


KINDS = {
    "alone": ("grant", "gift", award(1, id="gift", amount=25000)),
    "with a credential removed": ("stripe", "evt_1", charge(1, amount=25000, client_secret="pi_secret")),
    "in a batch": ("gocardless", "EV1", batch(payment(1, amount=25000), payment(2))),
}
WAYS = {
    "a second version": lambda one: one.rewrite(one.record),
    "the only version replaced": lambda one: one.rewrite(one.record, only_version=True),
    "a delete marker": lambda one: one.bucket.delete(one.record),
    "its record destroyed": lambda one: one.destroy(one.record),
    "its record garbled": lambda one: one.rewrite(one.record, b'"event":', b'"other":', only_version=True),
    "its time garbled": lambda one: one.rewrite(
        one.record, b'"received_at":"2', b'"received_at":"x', only_version=True
    ),
    "a field of its record": lambda one: one.rewrite(one.record, b'"occurred_at":"2', b'"occurred_at":"1'),
    "a forged erasure": Victim.forge_erasure,
    "its item deleted": Victim.delete_item,
    "its item moved to another year": lambda one: one.edit_item("facts", '"occurred_at":"2', '"occurred_at":"1'),
    "its item taken off the index": lambda one: (one.edit_item("shelf", "#", "##"), one.rewrite(one.record)),
    "its item retracted": lambda one: one.edit_item("event_state", "queued", "retracted"),
    "its item hidden": lambda one: one.edit_item("event_state", "queued", "readmitted"),
    "its item marked erased": lambda one: one.edit_item("event_state", "queued", "erased"),
}


def named(exported):
    """The events that the command names. The page must name the same."""
    lines = exported.out.partition("THE CHECK FAILED")[2].splitlines()[1:]
    assert all(line in exported.page for line in lines)
    return sorted(line.split()[0] for line in lines)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_each_way_to_tamper_is_named_and_the_folder_is_still_written(either, export, way):
    for source, _, body in KINDS.values():
        either.send(body, source)
    either.send(award(1, "other"))
    either.events()
    assert set(export().column("check")) == {"passed"}
    for source, event_id, _ in KINDS.values():
        way(Victim(either, event_id, source))
    exported = export("--occurred-since", "2020-01-01", code=1)
    assert named(exported) == ["EV1", "evt_1", "gift"]
    assert sorted(exported.column("check")) == ["FAILED"] * 3 + ["passed"] * 2
    assert export("--resource", "other").column("check") == ["passed"]


@pytest.mark.moto
def test_versions_and_delete_markers_are_read_as_the_emulator_lists_them(app, export):
    for number in range(3):
        app.send(award(number, id=f"gift-{number}", amount=25000))
    app.events()
    WAYS["a second version"](Victim(app, "gift-0", "grant"))
    WAYS["a delete marker"](Victim(app, "gift-2", "grant"))
    assert named(export(code=1)) == ["gift-0", "gift-2"]


@pytest.mark.parametrize(
    "way",
    [
        lambda one: one.rewrite(one.request),
        lambda one: one.rewrite(one.request, only_version=True),
        lambda one: one.bucket.delete(one.request),
        lambda one: one.destroy(one.request),
    ],
    ids=["a second version", "the only version replaced", "a delete marker", "destroyed"],
)
def test_tampering_with_a_batch_names_each_of_its_events(either, export, way):
    either.send(batch(payment(1, amount=25000), payment(2)), "gocardless")
    either.events()
    way(Victim(either, "EV1", "gocardless"))
    assert named(export(code=1)) == ["EV1", "EV2"]


def test_a_large_payload_and_a_changed_duplicate_are_checked_too(either, export):
    either.send(batch(payment(1, amount=25000, pad="x" * 70_000), payment(2)), "gocardless")
    for event_id in ("altered", "removed"):
        either.send(award(1, id=event_id, amount=1))
        either.send(award(1, id=event_id, amount=25000))
    either.events()
    large, altered, removed = (
        Victim(either, "EV1", "gocardless"),
        *(Victim(either, one, "grant") for one in ("altered", "removed")),
    )

    def duplicate_of(metadata):
        return next(either.stack.archive.records(metadata.source, metadata.event_id, only_duplicates=True)).key

    large.rewrite(large.metadata.payload_key, only_version=True)
    altered.rewrite(duplicate_of(altered.metadata), only_version=True)
    removed.destroy(duplicate_of(removed.metadata))
    assert named(export(code=1)) == ["EV1", "altered", "removed"]


def test_a_forgery_with_fresh_hashes_in_both_places_is_betrayed_by_its_time(either, export, wait):
    either.send(body := award(1, id="gift", amount=25000))
    either.events()
    wait(hours=1)
    one, hashes = (
        Victim(either, "gift", "grant"),
        [sha256(body.replace(b"25", to)).hexdigest() for to in (b"25", b"95")],
    )
    one.rewrite(one.record, only_version=True)
    one.rewrite(one.record, *map(str.encode, hashes), only_version=True)
    one.edit_item("facts", *hashes)
    exported = export(code=1)
    assert "gift of grant: the archive's copy dates from" in exported.out


def test_an_event_that_is_hidden_in_both_places_is_named_by_its_key(either, export):
    either.send(award(1, id="gift"))
    either.events()
    one = Victim(either, "gift", "grant")
    one.bucket.delete(one.record)
    one.delete_item()
    assert f"{one.record} was deleted" in export(code=1).out


def test_a_gift_that_was_given_another_donors_name_is_named_in_the_donors_export_without_its_content(app, export):
    app.send(award(1, id="gift", donor="Ann Lee"))
    app.events()
    one = Victim(app, "gift", "grant")
    one.rewrite(one.record, b"Ann Lee", b"Bo Chen")
    exported = export("--containing", "Ann Lee", code=1)
    assert named(exported) == ["gift"]
    assert "Bo Chen" not in exported.everything


def test_an_erasure_does_not_excuse_a_later_version(app, run, export):
    app.send(batch(payment(1), payment(2, amount=25000), payment(3)), "gocardless")
    app.events()
    assert run("events", "erase", "EV1", "--yes").code == 0
    export()
    one = Victim(app, "EV2", "gocardless")
    one.rewrite(one.request)
    assert named(export(code=1)) == ["EV2", "EV3"]


def test_erasing_someone_else_does_not_hide_a_change_to_a_kept_amount_or_a_cut_batch(app, run, export):
    app.send(batch(payment(1, amount=25000), payment(2, amount=25000)), "gocardless")
    app.send(award(1, id="other"))
    app.events()
    assert run("events", "erase", "EV1", "--keep", "amount", "--yes").code == 0
    one = Victim(app, "EV1", "gocardless")
    one.rewrite(one.record)
    one.rewrite(one.request)
    ran = run("events", "erase", "other", "--yes")
    assert named(export(code=1)) == ["EV1", "EV2"]
    assert (ran.code, one.record in ran.out, app.entry("other").state) == (1, True, "erased")


def test_an_erasure_says_that_it_did_not_search_a_deleted_record(app, run):
    app.send(award(1, id="gift", donor="Ann Lee"))
    app.events()
    one = Victim(app, "gift", "grant")
    one.bucket.delete(one.record)
    ran = run("events", "erase", "--containing", "Ann Lee", "--yes")
    assert (ran.code, f"an earlier version of {one.record}" in ran.out) == (1, True)
    assert run("events", "erase", "gift", "--yes").code == 0
    assert "Ann Lee" not in app.everything_stored()


def test_an_erasure_whose_log_lines_were_lost_too_is_finished_by_running_it_again(app, run, before_each_call):
    is_down = []

    def break_off(_service, operation, _request):
        if is_down or operation == "DeleteObject":
            is_down.append(operation)
            raise refusal(operation, "ServiceUnavailable")

    app.send(batch(payment(1, donor="Ann Lee"), payment(2)), "gocardless")
    app.events()
    before_each_call.append(break_off)
    assert run("events", "erase", "--containing", "Ann Lee", "--yes").code != 0
    before_each_call.remove(break_off)
    assert run("events", "erase", "--containing", "Ann Lee", "--yes").code == 0
    assert "Ann Lee" not in app.everything_stored()


def test_nothing_that_the_product_does_is_a_finding_and_the_log_is_not_searched(
    app, run, export, tmp_path, before_each_call
):
    for body in (award(1), award(1, amount=2), award(3), award(2), award(4, type="unwanted"), award(5, donor="gone")):
        app.send(body)
        app.events()
    app.send(award(6, pad="x" * 1_100_000))
    app.send(award(None, id="rejected", donor="gone"))
    app.send(charge(1, client_secret="pi_secret"), "stripe")
    app.send(batch(payment(1, payer="gone"), payment(2), payment(3, pad="x" * 70_000)), "gocardless")
    app.send(batch(*map(payment, range(10, 40))), "gocardless")
    for status in ("paused", "active", "paused"):
        app.send(json.dumps([plan(status)]).encode(), "donorbox")
    (tmp_path / "file").write_bytes(award(1, "imported"))
    app.events()
    for job in (
        "amend evt_AWD-7781_1",
        "replay --since 1d",
        f"import grant {tmp_path}/file",
        "erase --containing gone --even-undelivered",
    ):
        assert run("events", *job.split(), "--yes").code == 0, job
        app.events()
    app.send(batch(payment(1, payer="gone"), payment(4)), "gocardless")
    app.events()
    app.send(award(7))
    app.send(batch(*map(payment, range(40, 70))), "gocardless")
    calls = []
    before_each_call.append(lambda service, *_: calls.append(service))
    results = export().column("check")
    assert "logs" not in calls
    assert sorted(one.removeprefix("not fully checked: ") for one in results if one != "passed") == [
        *["erased"] * 3,
        *["not yet archived"] * 2,
    ]


def test_an_expired_id_has_a_row_and_is_no_finding(app, export, redeploy, wait):
    redeploy(dedupe_ttl_seconds=3600)
    app.send(award(1, id="gift"))
    app.events()
    wait(hours=2)
    expire(app, "gift")
    assert export().column("state") == ["expired"]
    assert export("--state", "held").rows == []
    app.send(award(1, id="gift"))
    app.events()
    assert export().column("state") == ["superseded", "expired"]


def test_an_erasure_that_an_outage_broke_off_is_no_finding(app, run, export, before_each_call):
    doubts = set()
    for number in count():
        writes = count()

        def break_off(service, operation, _request, writes=writes, number=number):
            if service != "logs" and operation.startswith(("Put", "Delete", "Update")) and next(writes) >= number:
                raise refusal(operation, "ServiceUnavailable")

        app.send(batch(payment(number), payment(f"other-{number}")), "gocardless")
        app.events()
        before_each_call.append(break_off)
        ran = run("events", "erase", f"EV{number}", "--yes")
        before_each_call.remove(break_off)
        doubts |= set(export().column("check"))
        if ran.code == 0:
            break
    assert "not fully checked: its erasure is unfinished" in doubts


def test_an_event_that_the_index_skips_while_its_state_changes_still_has_its_row(app, export, monkeypatch):
    app.send(award(1, id="gift"))
    app.events()
    monkeypatch.setattr("grant_webhook.records.export.find_matches", lambda *_: iter(()))
    assert export().column("check") == ["passed"]


@pytest.mark.parametrize("options", [(), ("--resource", "AWD-7781"), ("--containing", "AWD")], ids=" ".join)
@pytest.mark.parametrize("edit", [("body_sha256", "hash"), ('"received_at":"2', '"received_at":"x')], ids=" to ".join)
def test_an_item_that_cannot_be_read_is_named_and_the_folder_is_still_written(app, export, options, edit):
    app.send(award(1, id="archived"))
    app.send(award(2, id="sound"))
    app.events()
    app.send(award(3, id="pending"))
    for event_id in ("archived", "pending"):
        Victim(app, event_id, "grant").edit_item("facts", *edit)
    exported = export(*options, code=1)
    assert named(exported) == ["archived", "pending"]
    assert exported.out.count("cannot be read") == 2
    assert {row["event_id"]: row["check"] for row in exported.rows} == {"sound": "passed", "archived": "FAILED"}


def test_an_erasure_that_broke_off_is_finished_by_its_id_though_the_item_has_expired(app, run, before_each_call):
    def break_off(service, operation, request):
        if service == "logs" and is_marked():
            raise refusal(operation, "ServiceUnavailable")
        if operation == "DeleteObject" and request["Key"].startswith("events/"):
            raise refusal(operation, "ServiceUnavailable")

    def is_marked():
        return any(b'"erased"' in body for body in app.archive("events/").values())

    app.send(award(1, donor="Ann Lee"))
    app.events()
    before_each_call.append(break_off)
    assert run("events", "erase", "evt_AWD-7781_1", "--yes").code == 1
    before_each_call.remove(break_off)
    expire(app, "evt_AWD-7781_1")
    assert run("events", "erase", "evt_AWD-7781_1", "--yes").code == 0
    assert app.send(award(1, donor="Ann Lee")).outcome == "DUPLICATE"
    assert "Ann Lee" not in app.everything_stored()


def test_an_erased_event_that_was_once_ignored_and_has_expired_counts_as_erased(app, run, export, wait):
    app.send(award(1, type="ping"))
    app.send(award(1))
    app.events()
    wait(days=2600)
    for source in ("grant", "grant#ignored"):
        app.stack.aws.call(
            "dynamodb", "DeleteItem", TableName=app.settings.inbox_table, Key=key_of("evt_AWD-7781_1", source)
        )
    assert run("events", "erase", "evt_AWD-7781_1", "--yes").code == 0
    assert set(export().column("check")) == {"not fully checked: erased"}
