import json
from base64 import b64encode
from hashlib import sha256
from urllib.parse import parse_qs, quote, urlencode

import pytest

from grant_webhook.gate.request import Envelope
from tests.gate.trial import BODY, SECRET, delivered, multipart, only_event, verdict


def kept(body, field="pin"):
    """As a forgery would be kept, so that a body need not be sound."""
    envelope = verdict(f"redact.fields = {json.dumps(field, ensure_ascii=False)}", {}, body).envelope
    assert envelope.body_sha256 == sha256(body).hexdigest()
    assert envelope.removed == (() if envelope.request.body == body else (f"field:{field}",))
    return envelope.request.body


def test_usual_and_listed_credentials_go_and_the_record_says_which():
    headers = {"Authorization": "a", "Cookie": "b", "X-Own": "c", "Accept": "d"}
    toml = 'redact = { headers = "X-OWN", query = "Pin" }'
    envelope = delivered(toml, BODY, headers, query="Token=a&page=2&p%69n=b").envelope
    assert set(envelope.request.headers) == {"x-sig", "accept"}
    assert envelope.request.query == "page=2"
    assert envelope.removed == ("header:authorization", "header:cookie", "header:x-own", "query:Token", "query:pin")


def test_a_wrong_token_is_kept_only_as_its_hash():
    envelope = verdict('auth = { method = "token", query = "key" }', {}, query="key=short").envelope
    assert envelope.request.query == ""
    assert envelope.token_sha256 == sha256(b"short").hexdigest()


@pytest.mark.parametrize(
    "value",
    [b'"s"', rb'"a\"b\\"', b"1234", b"-1.5e+3", b'["a", "]"]', b'{"a": {"b": [1, "}"]}, "c": 2}', b"[" * 8 + b"]" * 8],
)
def test_a_json_field_becomes_null_at_any_depth_and_no_other_byte_changes(value):
    layout = b'{"pin" :\n %b, "spin": 0.10, "list": [{"pin":%b}, "pin"]}'
    assert kept(layout % (value, value)) == layout % (b"null", b"null")


@pytest.mark.parametrize("rest", [b'"cut sho', b'["a", {"b": "cut', b"[" * 9 + b'"deep"' + b"]" * 9 + b"}"])
def test_a_field_that_is_cut_short_or_too_deep_takes_the_rest_with_it(rest):
    assert kept(b'{"pin": ' + rest) == b'{"pin": null'


@pytest.mark.parametrize("name", ["Card Number", "user[pin]", "cl\u00e9/\U0001f511", "a.b"])
def test_a_field_goes_however_its_name_is_encoded(name):
    for escaped in (True, False):
        assert json.loads(kept(json.dumps({name: "s"}, ensure_ascii=escaped).encode(), name)) == {name: None}
    for pair in (urlencode({name: "s"}), urlencode({name: "s"}, quote_via=quote), f"{name}=s"):
        assert kept(f"a=1&{pair}&b=2".encode(), name) == f"a=1&{pair[:-1]}&b=2".encode()


def test_a_form_field_is_emptied_wherever_it_stands():
    assert kept(b"\xef\xbb\xbfpin=a&spin=b&pin=c") == b"\xef\xbb\xbfpin=&spin=b&pin="


def test_a_field_goes_from_json_inside_a_form():
    body = urlencode({"a": "1", "payload": '{"pin" : {"k": "a&\\"b"}, "note": "x=y + z"}'}).encode()
    assert parse_qs(kept(body)) == {b"a": [b"1"], b"payload": [b'{"pin" : null, "note": "x=y + z"}']}


@pytest.mark.parametrize("newline", [b"\r\n", b"\n"])
@pytest.mark.parametrize("disposition", [b'name="pin"', b"name=pin", b'name="pin"; filename="key.pem"'])
def test_a_multipart_field_is_emptied_whole(disposition, newline):
    def form(content, inner):
        return multipart((disposition, content), (b'name="raw"', b'{"pin": %b}' % inner), newline=newline)

    assert kept(form(b"\n-----BEGIN\r\nlines\n-----END", b'"s"')) == form(b"", b"null")


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        quote(SECRET, safe=""),
        SECRET.replace("/", "%2f"),
        SECRET.replace("/", "\\/"),
        SECRET.replace("+", "\\u002B"),
        quote(SECRET.replace("/", "\\/"), safe=""),
    ],
)
def test_the_secret_itself_goes_wherever_a_sender_puts_it(spelling):
    body = b'{"id": "evt_1", "type": "gift", "url": "https://example.org/?k=%b"}'
    passed = delivered("", body % spelling.encode(), {"X-Note": f"a {spelling}"}, query=f"k={spelling}&a=1")
    assert only_event(passed).payload == body % b"[removed]"
    assert passed.envelope.request.query == "a=1"
    assert passed.envelope.removed == ("header:x-note", "query:k", "body:secret")


def test_a_secret_used_as_a_name_is_not_recorded_as_one():
    envelope = verdict("", {SECRET: "Signature"}, query=SECRET).envelope
    assert envelope.request.headers == {}
    assert envelope.request.query == ""
    assert envelope.removed == ("header:", "query:")


@pytest.mark.parametrize(
    ("toml", "label"), [('auth.method = "basic"', "user:"), ('auth = { header = "S", key_prefix = "k_" }', "k_")]
)
def test_a_secret_goes_without_its_prefix_or_user_name_too(toml, label):
    assert verdict(toml, {}, SECRET.encode(), secrets=[label + SECRET]).envelope.request.body == b"[removed]"


def test_a_short_secret_is_not_taken_out_of_ordinary_words():
    assert verdict("", {}, secrets=["gift"]).envelope.request.body == BODY


@pytest.mark.parametrize("body", [BODY, b"\xff\x00"])
def test_an_envelope_survives_storage(body):
    envelope = delivered(
        "", body, {"Authorization": b64encode(b"u:p")}, url="https://example.org/a", query="b=1"
    ).envelope
    assert Envelope.from_json(json.loads(json.dumps(envelope.to_json()))) == envelope


@pytest.mark.parametrize("expression", ["header('X-Id')", 'header(`"X-Id"`)', "query('id')"])
def test_the_fingerprint_follows_what_names_the_event_and_nothing_else(expression):
    def fingerprint(name, attempt):
        headers = {"X-Id": name, "X-Attempt": attempt}
        return delivered(f"event.id = {json.dumps(expression)}", BODY, headers, query=f"id={name}").envelope.fingerprint

    assert fingerprint("a", 1) == fingerprint("a", 2) != fingerprint("b", 1)
