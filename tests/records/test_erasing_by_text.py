"""A search by text finds a person in a dead letter of any body format, and keeps the other people in it."""

import gzip
import json
from base64 import b64encode

import pytest

XML = b"<all><e><id>1</id><name>Zo&#235; Roe</name></e><e><id>2</id><name>Ana Li</name></e></all>"
PEOPLE = [{"id": 1, "name": "Zoë Roe"}, {"id": 2, "name": "Ana Li"}]
IN_BASE64 = [{"id": one["id"], "data": b64encode(json.dumps(one).encode()).decode()} for one in PEOPLE]
FORMATS = {
    "xml": ('body.format = "xml"\nbody.batch = "all.e"', XML),
    "gzip": ('body.batch = "@"', gzip.compress(json.dumps(PEOPLE).encode())),
    "charset": ('body.batch = "@"\nbody.charset = "cp850"', json.dumps(PEOPLE, ensure_ascii=False).encode("cp850")),
    "base64": ('body.batch = "all"\nbody.base64_field = "all.data"', json.dumps({"all": IN_BASE64}).encode()),
}


@pytest.fixture
def sources_file(tmp_path):
    path, common = tmp_path / "sources.toml", "auth.header = 'Signature'\nevent.id = 'id'\nevent.type = \"'gift'\""
    path.write_text("".join(f"[sources.{name}]\n{common}\n{rules}\n" for name, (rules, _) in FORMATS.items()))
    return path


def test_a_person_is_cut_out_of_a_batch_in_each_format(app, run):
    for name, (_, body) in FORMATS.items():
        assert app.send(body, name, secret="not yet set here").status == 401
        assert run("secret", "set", name, "--yes", stdin="not yet set here").code == 0
    assert run("events", "erase", "--containing", "zoë roe", "--even-undelivered", "--yes").code == 0
    run("dead-letters", "replay", "--yes")
    assert sorted((one["source"], one["event_id"]) for one in app.events()) == [(name, "2") for name in sorted(FORMATS)]


def test_a_person_is_found_in_xml_that_was_cut_short(app, run):
    app.send(XML[:60], "xml", secret="wrong")
    assert "replay or discard it first" in run("events", "erase", "--containing", "Zoë Roe", "--dry-run").err
