"""Limits and refusals that no ordinary sender meets."""

import pytest

from grant_webhook.gate.auth.keys import Key, UnusableSecret
from grant_webhook.gate.auth.verification import check_secret
from grant_webhook.sources.reader import SourcesError, describe, preset
from tests.gate.trial import mac, source, verdict
from tests.support import signed


def test_a_key_never_shows_its_secret():
    assert "hush" not in f"{Key('key-1', 'hush')!r} {[Key('key-1', 'hush')]}"


@pytest.mark.parametrize(("secret", "why"), [("", "is empty"), ("a\x00b\x00", "unprintable"), ("a\nb", "line break")])
def test_a_secret_that_no_sender_would_use_is_refused(secret, why):
    with pytest.raises(UnusableSecret, match=why):
        check_secret(source().auth, secret)


def test_a_header_with_too_many_signatures_is_refused_even_if_one_is_right():
    rules = 'auth.header = "X-Sig"'
    assert "signature entries" in verdict(rules, {"X-Sig": ",".join([mac().hex(), *["00"] * 200])}).detail


def test_a_signed_form_with_too_many_fields_is_refused_before_it_is_sorted():
    rules = 'auth = { header = "X-Sig", signs = "{form}" }\nbody.format = "form"'
    assert "the form has more than" in verdict(rules, {"X-Sig": mac().hex()}, b"a=1&" * 100_000).detail


def test_a_token_is_not_put_in_a_body_that_cannot_be_read():
    assert signed(source('auth.method = "token"\nauth.field = "token"'), b"{", "secret").body == b"{"


def test_a_token_is_put_only_where_there_is_an_object_for_it():
    rules = source('auth.method = "token"\nauth.field = "meta.token"')
    assert b"secret" not in signed(rules, b'{"meta": 5}', "secret").body


JWT = {"method": "jwt", "key_urls": ["https://example.org/keys"], "issuer": "a", "audience": "b"}


@pytest.mark.parametrize(
    ("auth", "mistake"),
    [
        ({"method": "token", "field": "token", "prefix": "Bearer "}, "auth.prefix: does not apply"),
        (JWT | {"header": "Authorization", "key_urls": []}, "auth.key_urls: must be the one URL"),
        (JWT | {"query": "token"}, "auth.query: a JWT is read from a header"),
    ],
)
def test_a_mistake_in_a_method_is_named(auth, mistake):
    with pytest.raises(SourcesError, match=mistake):
        describe("funder", {"auth": auth, "event": {"id": "id", "type": "type"}})


def test_a_certificates_header_must_be_a_headers_name():
    assert preset("paypal").auth.certificate_header
    with pytest.raises(SourcesError, match="must name the header that holds the certificate"):
        describe("funder", {"preset": "paypal", "auth": {"certificate_header": "not a name"}})
