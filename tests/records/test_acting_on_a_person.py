"""A name finds. Only an address or a list of ids acts."""

import shlex

import pytest

from tests.replay.steps import refusal
from tests.support import award

PAID = {"type": "payment_made", "currency": "USD", "amount": 25}
GIFTS = {
    "hers": {"donor": "Beth Cole"},
    "hers too": {"first_name": "Beth", "last_name": "Cole"},
    "mary": {"donor": "Mary Beth Cole"},
    "porter": {"donor": "Beth Cole-Porter"},
    "in memory": {"donor": "Bo Chen", "tribute": "Beth Cole"},
}


def send(app, *bodies, **options):
    for body in bodies:
        app.send(body, **options)
        app.events()


@pytest.mark.parametrize("command", [("erase", "--keep", "amount", "--yes"), ("export", "folder")])
def test_a_name_shows_its_matches_and_stops_with_the_command_for_those_that_are_picked(
    app, run, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    send(app, *(award(number, id=name, **PAID, **GIFTS[name]) for number, name in enumerate(GIFTS)))
    before = app.everything_stored()
    ran = run("events", *command, "--person", "Beth Cole")
    assert (ran.code, app.everything_stored(), (tmp_path / "folder").exists()) == (1, before, False)
    _, *words = shlex.split(ran.out.splitlines()[-1])
    assert words[-5:] == list(GIFTS)

    assert run(*words[:-3], *["--yes"] * ("erase" in words)).code == 0
    if "erase" in words:
        assert [app.entry(name).state for name in GIFTS] == [*["erased"] * 2, *["queued"] * 3]
    else:
        everything = "".join(path.read_text() for path in (tmp_path / "folder").rglob("*.*"))
        assert [text for text in ("Beth Cole", "Mary", "Porter", "Bo Chen") if text in everything] == ["Beth Cole"]


@pytest.mark.parametrize("typed", ["Peter Novak", "Novak, Peter", "Peter J. Novak", "Peter Novak <pn@example.org>"])
def test_a_search_finds_the_words_of_a_name_in_any_order(app, run, typed):
    names = "Peter Novak", "Novak, Peter", "Peter J. Novak"
    send(app, *(award(number, donor=name, email="pn@example.org") for number, name in enumerate(names)))
    send(app, award(9, donor="Peter Nowak"))
    assert [one["sequence"] for one in run("events", "list", "--person", typed, "--json").json] == [0, 1, 2]


def test_a_name_that_is_only_in_an_imported_file_is_found_and_its_events_id_erases_it(app, run, tmp_path):
    send(app, award(1, id="gift"))
    (tmp_path / "file").write_bytes(award(1, id="gift", donor="Ann Lee") + b"\n" + award(2))
    run("events", "import", "grant", tmp_path / "file", "--yes")
    app.events()
    assert "about gift of grant, in row 1 of an imported file" in run("events", "list", "--person", "Ann Lee").err
    assert run("events", "erase", "--person", "Ann Lee").out.endswith("--source grant gift\n")
    assert (run("events", "erase", "gift", "--yes").code, "Ann Lee" in app.everything_stored()) == (0, False)


def test_a_search_makes_one_call_for_each_event(app, run, before_each_call):
    send(app, *map(award, range(60)))
    calls = []
    before_each_call.append(lambda service, operation, _: calls.append(operation) if service == "s3" else None)
    run("events", "list", "--person", "Ann Lee")
    assert (calls.count("GetObject"), len(calls) < 70) == (60, True)


@pytest.mark.parametrize(
    ("problem", "bodies"),
    [
        ("differs", [award(1, id="gift", amount=1), award(1, id="gift", amount=2)]),
        ("withheld", [award(2), award(1, id="gift", type="deadline_updated", created="2020-01-01T00:00:00Z")]),
        ("rejected", [award(None, id="gift")]),
    ],
)
def test_an_erasure_stops_while_a_problem_is_open_about_its_event(app, run, problem, bodies):
    send(app, *bodies)
    ran = run("events", "erase", "gift", "--yes")
    assert (ran.code, f"grant/{problem}" in ran.err, "ERASED" in app.everything_stored()) == (1, True, False)
    assert run("events", "erase", "gift", "--even-undelivered", "--dry-run").code == 0
    run("problems", "dismiss", f"grant/{problem}", "--reason", "entered by hand", "--yes")
    assert run("events", "erase", "gift", "--yes").code == 0


@pytest.fixture
def corrected(app, run):
    """The id of an amendment that moves a gift from one donor to another."""
    for name in ("Ann Lee", "Bo Chen"):
        send(app, award(1, id="p1", donor={"name": name, "email": f"{name.split()[0]}@example.org"}, **PAID))
    run("events", "amend", "p1", "--yes")
    return app.events()[0]["event_id"]


def test_erasing_an_amendment_leaves_no_copy_of_its_body(app, run, corrected):
    assert run("events", "erase", corrected, "--yes").code == 0
    assert "Bo Chen" not in app.everything_stored()


@pytest.mark.usefixtures("corrected")
@pytest.mark.parametrize(("own", "other"), [("Ann", "Bo"), ("Bo", "Ann")])
def test_neither_donor_of_a_corrected_gift_is_shown_the_other(export, own, other):
    exported = export("--person", f"{own}@example.org", "--field", "donor.name")
    assert (f"{own}@" in exported.everything, f"{other}@" in exported.everything) == (True, False)
    assert f"{other} " not in (exported.folder / "ledger.csv").read_text()


def test_a_donor_gets_a_page_in_plain_words(app, export):
    donor = {"firstName": "Ann", "email": "ann@example.org", "is_anonymous": False, "phone": None}
    send(app, award(1, id="p1", created="2026-06-03T09:30:00Z", donor=donor, **PAID), award(2, donor="Bo Chen"))
    page = (export("--person", "ann@example.org").folder / "DONOR.txt").read_text()
    expected = "03 June 2026, from grant: Payment made", "as 25.00 USD", "Donor > First name: Ann", "Is anonymous: no"
    assert [line for line in expected if line not in page] == []
    assert [text for text in ("{", "Bo Chen", "Phone") if text in page] == []
    assert not (export().folder / "DONOR.txt").exists()


def test_an_erasure_that_breaks_off_just_after_it_rewrites_an_imported_file_is_finished_by_a_rerun(
    app, run, tmp_path, before_each_call
):
    (tmp_path / "file").write_bytes(award(1, id="gift", donor="Ann Lee") + b"\n" + award(2))
    run("events", "import", "grant", tmp_path / "file", "--yes")
    app.events()
    rewritten = []

    def break_off(_service, operation, request):
        if rewritten:
            raise refusal(operation, "ServiceUnavailable")
        if operation == "PutObject" and request["Key"].startswith("imports/"):
            rewritten.append(request["Key"])

    before_each_call.append(break_off)
    assert run("events", "erase", "gift", "--yes").code != 0
    before_each_call.remove(break_off)
    assert (run("events", "erase", "gift", "--yes").code, "Ann Lee" in app.everything_stored()) == (0, False)


class TestAChangeInTheInbox:
    @pytest.fixture
    def change(self, app, run):
        send(app, award(1, id="p1", **PAID), award(2, id="p2", **PAID), award(99, id="wrong", **PAID))
        run("events", "release", "AWD-7781", "--mistake", "99", "--yes")
        app.events()

        def change(event_id, attribute, edit):
            key, table = {"event_id": event_id, "source_key": "grant"}, app.stack.inbox.table
            table.update(key, f"SET {attribute} = :new", {":new": edit(table.get(key)[attribute])})

        return change

    @pytest.mark.parametrize(
        ("event_id", "attribute", "edit"),
        [
            ("p2", "facts", lambda facts: facts[:-1] + ',"amends":"p1"}'),
            ("wrong", "event_state", lambda _: "queued"),
            ("p1", "event_state", lambda _: "retracted"),
        ],
    )
    def test_one_that_changes_a_total_is_named(self, change, export, event_id, attribute, edit):
        assert "No change or removal" in export().page
        change(event_id, attribute, edit)
        assert f"{event_id} of grant: " in export(code=1).page

    @pytest.mark.usefixtures("change")
    def test_the_page_names_those_that_it_cannot_show(self, export):
        page = " ".join(export().page.split())
        assert ("a retraction can be forged" in page, "what an erasure kept" in page) == (True, True)
