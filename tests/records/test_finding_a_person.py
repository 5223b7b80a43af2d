"""Listing, export and erasure find the same person, and nobody else."""

import json

import pytest

from grant_webhook.lookup.search import Sought
from tests.support import award


def is_found(person, body):
    return bool(Sought(person, is_person=True).in_body(body if isinstance(body, bytes) else json.dumps(body).encode()))


@pytest.mark.parametrize(
    ("person", "body"),
    [
        ("lee@example.org", {"to": "Ann <LEE@Example.org>."}),
        ("lee@example.org", {"note": "write to\nlee@example.org."}),
        (" lee@example.org\u00a0", b"a=1&email=lee%40example.org"),
        ("Jose Nunez", {"name": "JOSÉ\u00a0 NÚÑEZ"}),
        ("José Núñez", b"<name>Jose&#160;Nun&#771;ez</name>"),
        ("José Núñez", "José Núñez".encode("utf-16")),
        ("José Núñez", {"inner": json.dumps({"name": "José Núñez"})}),
        ("Søren Weiß", {"name": "Soren Weiss"}),
        ("Pat O'Brien", {"name": "Pat O\u2019Brien"}),
        ("Pat OBrien", {"name": "Pat O'Brien"}),
        ("Pat O\u2019Brien", b"name=Pat+OBrien"),
        ("Ann Lee", {"note": "for Ann Lee's mother"}),
        ("Ann Lee", {"first_name": "Ann", "id": 1, "last_name": "Lee"}),
        ("Lee, Ann", {"donor": {"lastName": "Lee", "firstName": "Mary"}, "fname": "Ann", "lname": "Lee"}),
        ("Mary Ann de la Cruz", {"given_name": "Mary-Ann", "family_name": "De La Cruz"}),
        ("Ann Lee", {"name": {"first": "Ann", "last": "Lee"}}),
        ("Ann Lee", {"first_name": "Ann", "surname": "Lee"}),
        ("Ann Lee", {"donor_first_name": "Ann", "donor_last_name": "Lee", "last_gift": "x"}),
    ],
)
def test_a_person_is_found_however_they_are_spelled(person, body):
    assert is_found(person, body)


@pytest.mark.parametrize(
    ("person", "body"),
    [
        *(("lee@example.org", {"to": f"{start}lee@example.org"}) for start in ("ash", "a.", "a+", "a-", "a_", "o'")),
        ("lee@example.org", {"to": "lee@example.org.uk"}),
        ("lee@example.org", b"email=ash%2Blee%40example.org"),
        ("Ann Lee", {"name": "Joann Leeds"}),
        ("Eva Nelson", {"name": "Evan Elson"}),
        ("Ren", b"name=Ren%C3%A9e"),
        ("Rena", "Renée".encode()),
        ("Grant", {"grant": 1}),
    ],
)
def test_somebody_else_is_not(person, body):
    assert not is_found(person, body)


def test_a_match_is_quoted_as_it_was_written():
    match = Sought("jose", is_person=True).in_body('{"city": "Straße Große", "name": "JOSÉ \\ud800"}'.encode())
    assert (match.before[-9:], match.found, match.after) == ('"name": "', "JOSÉ", ' ?"}')


def test_each_row_shows_its_match_and_a_longer_address_is_found_only_on_request(app, run, export):
    app.send(award(1, id="hers", email="lee@example.org"))
    app.send(award(2, id="another", email="ashlee@example.org"))
    app.events()
    exported = export("--person", "lee@example.org")
    assert "ashlee" not in exported.everything
    assert '"email": "lee@example.org"' in exported.rows[0]["match"]
    assert '"email": "ashlee@example.org"' in run("events", "list", "--containing", "lee@example.org").out
    assert run("events", "list", "--person", " ").code == 2
    assert run("events", "list", "--person=a", "--containing=b").code == 2


def test_each_command_looks_in_events_changed_duplicates_and_dead_letters(app, run, export):
    name = {"first_name": "Zoë", "last_name": "O\u2019Hara", "email": "zoe@example.org"}
    app.send(award(1, id="own", **name))
    app.send(award(2, id="changed"))
    app.send(award(2, id="changed", **name))
    app.send(award(3, id="another", first_name="Zoë", last_name="Roe"))
    app.send(award(4, **name), secret="wrong")
    app.events()
    (letter,) = run("dead-letters", "list", "--json").json
    person = "--person", "zoe o'hara"

    listed = run("events", "list", *person, "--json")
    matches = {row["event_id"]: row["match"] for row in listed.json}
    assert (list(matches), matches["changed"].startswith("in a changed duplicate")) == (["own", "changed"], True)
    assert all("Zoë" in match and "O\u2019Hara" in match for match in matches.values())
    assert f"unverified dead letter {letter['id']}" in listed.err
    person = "--person", "zoe@example.org"
    exported = export(*person)
    assert exported.column("event_id") == ["own", "changed"]
    assert "1 rejected request whose" in exported.page
    assert "2 events, 1 dead letter" in run("events", "erase", *person, "--even-undelivered", "--yes").out
    assert "Hara" not in app.everything_stored()
    assert app.entry("another").state == "queued"
