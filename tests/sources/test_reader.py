import tomllib

import pytest

from grant_webhook.sources.reader import PRESETS, SourcesError, describe, preset, preset_names, read_configuration

GRANT = 'preset = "grant"\n'
BY_HAND = 'auth.header = "X-Sig"\nevent.id = "id"\nevent.type = "type"\n'
NO_AUTH = 'event.id = "id"\nevent.type = "type"\n'
JWT = BY_HAND + 'auth.method = "jwt"\nauth.key_urls = "https://a.org/k"\nauth.issuers = "i"\nauth.secret_claim = "sub"'
CERTIFICATE = (
    BY_HAND + 'auth.method = "certificate"\nauth.signs = "{secret}{body}"\n'
    'auth.certificate_header = "X-Cert"\nauth.key_urls = "https://a.org/"'
)

# A source's table, and how its one mistake begins, after `sources.daf.`.
MISTAKES = [
    ('preset = "Strip"', 'preset: unknown preset. Did you mean "stripe"? Allowed: airtable, blackbaud, '),
    ("preset = [1]", "preset: unknown preset. Allowed: airtable"),
    (GRANT + "own_que = true", 'own_que: unknown key. Did you mean "own_queue"? Allowed: preset, aliases, '),
    (GRANT + 'header = "X"', "header: unknown key. There is a header under auth and timestamp."),
    (GRANT + 'auth.prefx = "a"', 'auth.prefx: unknown key. Did you mean "prefix"? Allowed: method, header, '),
    (GRANT + 'auth.secret = "a"', "auth.secret: unknown key."),
    (GRANT + 'auth = "none"', "auth: must be a table. Write [sources.daf.auth]."),
    (GRANT + 'auth.method = "none"', "auth.method: unknown value. Allowed: hmac, token, basic, "),
    (GRANT + 'auth.algorithm = "SHA-256"', 'auth.algorithm: unknown value. Did you mean "sha256"? Allowed: sha1, '),
    (GRANT + "auth.encoding = []", "auth.encoding: unknown value. Allowed: hex, base64."),
    (GRANT + "auth.prefix = 1", "auth.prefix: must be a string in quotes."),
    (GRANT + "reply.body = 1", "reply.body: must be a string in quotes."),
    (GRANT + 'timestamp.window_seconds = "5m"', "timestamp.window_seconds: must be a whole number."),
    (GRANT + "timestamp.window_seconds = true", "timestamp.window_seconds: must be a whole number."),
    (GRANT + 'own_queue = "maybe"', "own_queue: must be true or false."),
    (GRANT + "redact.fields = [1]", "redact.fields: must be a string, or a list of strings."),
    (GRANT + 'event.rename = { a.b = "c" }', "event.rename: must be a table of strings, such as"),
    (NO_AUTH, "auth.header: set either it, auth.query or auth.field. Authentication cannot be turned off."),
    (GRANT + 'auth.query = "sig"', "auth.header: set either it, auth.query or auth.field."),
    (GRANT + 'auth.method = "basic"', 'auth.method: "basic" reads the Authorization header.'),
    (GRANT + 'auth.header = "X-Sig: abc"', "auth.header: must be a header's name alone"),
    (NO_AUTH + 'auth = { method = "token", header = "X-*" }', "auth.header: must be a header's name alone"),
    (GRANT + 'timestamp.header = "X-*"', "timestamp.header: must be a header's name alone"),
    (GRANT + "auth.position = -1", "auth.position: counts from 1."),
    (GRANT + 'auth.position = 2\nauth.prefix = "s="', "auth.position: set either it or auth.prefix."),
    (GRANT + 'timestamp.separators = ""', "timestamp.separators: must hold at least one character."),
    (GRANT + "timestamp.window_seconds = -1", "timestamp.window_seconds: must be above 0."),
    (GRANT + 'timestamp.header = "x-grant-signature"', "timestamp.prefix: set it or timestamp.position, since"),
    (
        GRANT + 'redact.headers = "X-Grant-Timestamp"',
        "timestamp.header: reads x-grant-timestamp, which is a credential",
    ),
    (BY_HAND + "timestamp.window_seconds = 60", "timestamp.header: is needed, or freshness would not be checked."),
    (GRANT + 'auth.method = "token"\nauth.key = "hex"', "auth.key: does not apply where auth.method is"),
    (GRANT + 'auth.signs = "{time}{body}"', 'auth.signs: unknown placeholder {time}. Did you mean "{timestamp}"?'),
    (GRANT + 'auth.signs = "{body}}"', "auth.signs: unknown placeholder }."),
    (GRANT + 'auth.signs = "{timestamp}"', "auth.signs: must include {body}, or its form or hash."),
    (BY_HAND + 'auth.signs = "{timestamp}{body}"', "timestamp.header: is needed, since auth.signs uses {timestamp}."),
    (NO_AUTH + 'auth = { query = "sig", signs = "{url}{body}" }', "auth.url: is needed, since the signature in the"),
    (GRANT + "event.id = []", 'event.id: is needed. If the sender has none, use "hash(@)".'),
    (GRANT + "event.type = []", "event.type: is needed. If the sender has none, use a constant"),
    (GRANT + "event.occurred_at = []", "event.occurred_at: cannot be empty."),
    (GRANT + "event.sequence = []", 'event.sequence: is needed, since order.by is "sequence".'),
    (BY_HAND + 'order.by = "time"', 'event.resource_id: is needed, since order.by is "time".'),
    (GRANT + 'event.rename = { deadline_updated = "due" }', 'event.accept: lists types after renaming. Write "due"'),
    (GRANT + 'event.rename = { a = "" }', 'event.rename: "a" needs a new name.'),
    (GRANT + "body.brackets = true", 'body.brackets: needs body.format = "form".'),
    *(
        (f'{GRANT}event.timezone = "{zone}"', 'event.timezone: must be "UTC" or an IANA name')
        for zone in ("Central", "America", "../x")
    ),
    (GRANT + "reply.status = 302", "reply.status: must be from 200 to 299."),
    (GRANT + 'event.id = "Award ID"', "event.id: 'Award ID' is not JMESPath. Quote a name with spaces or hyphens"),
    (GRANT + 'event.id = ""', "event.id: '' is not JMESPath."),
    (GRANT + 'body.batch = "$.events"', "body.batch: '$.events' is not JMESPath."),
    (GRANT + 'reply.challenge = "a ||"', "reply.challenge: 'a ||' is not JMESPath."),
    *(
        (f'{GRANT}event.id = "{expression}"', "event.id: must differ between events and survive a retry.")
        for expression in ("'constant'", "arrival_time()", "combine(id, arrival_time())")
    ),
    (GRANT + 'event.id = "a[1:].b || hsah(@)"', 'event.id: unknown function hsah(). Did you mean "hash"?'),
    (GRANT + 'event.id = "hash(a, b)"', "event.id: hash() takes 1 argument(s), not 2."),
    (GRANT + 'event.id = "combine(header())"', "event.id: header() takes 1 argument(s), not 0."),
    (GRANT + 'event.id = "header(x)"', "event.id: header() takes a name in single quotes"),
    (GRANT + 'event.id = "query(`1`)"', "event.id: query() takes a name in single quotes"),
    (GRANT + "event.id = \"header('X-Id|Cookie')\"", "event.id: reads cookie, which is a credential"),
    (GRANT + "event.type = \"query('token')\"", "event.type: reads token, which is a credential"),
    (GRANT + 'aliases = "Old Name"', "aliases: each must be written as a source's name is."),
    (GRANT + 'auth.issuers = "a"', 'auth.issuers: does not apply where auth.method is "hmac".'),
    (GRANT + 'auth.body_hash_query = "a"', "auth.body_hash_query: needs {url} and {form}"),
    (GRANT + 'event.type = "hmac(type)"', "event.type: hmac() is only for reply.answer"),
    (GRANT + 'reply.answer = "{a: a}"', "reply.answer: needs reply.challenge"),
    (GRANT + 'reply.content_type = "text/xml"', "reply.content_type: needs reply.body."),
    (GRANT + 'reply.content_type = "a/b\\nc: d"', "reply.content_type: must be a type alone"),
    (GRANT + 'probe.methods = "PUT"', 'probe.methods: must be "GET", "HEAD"'),
    (GRANT + 'probe.body = "("', "probe.body: is not a regular expression"),
    (GRANT + "body.brackets = true", 'body.brackets: needs body.format = "form".'),
    (GRANT + 'body.lists = "a"', "body.lists: needs body.format"),
    (GRANT + 'body.base64_field = "a..b"', "body.base64_field: must be a field's name"),
    *((f'{GRANT}body.charset = "{name}"', "body.charset: must be a charset") for name in ("utf-16", "hex", "western")),
    (JWT.replace("https:", "http:"), "auth.key_urls: each must be a whole https:// URL"),
    (JWT.replace('"i"', "[]"), "auth.issuers: is needed."),
    (JWT.replace('"sub"', '""'), "auth.secret_claim: must be the claim that names your account"),
    (CERTIFICATE.replace("{secret}", ""), "auth.signs: must include {secret}"),
    (CERTIFICATE.replace("org/", "org"), "auth.key_urls: must list the folders"),
]


@pytest.fixture
def read(tmp_path):
    def read(saved):
        path = tmp_path / "sources.toml"
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return read_configuration(path).sources

    return read


@pytest.mark.parametrize(("table", "expected"), MISTAKES)
def test_a_mistake_is_named_with_its_source_and_key(table, expected):
    with pytest.raises(SourcesError) as raised:
        describe("daf", tomllib.loads(table))
    (mistake,) = raised.value.mistakes
    assert mistake.startswith(f"sources.daf.{expected}")


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("", r"sources: there are none. Add \[sources.NAME\]"),
        ("[[sources]]\n" + GRANT, "sources: there are none"),
        ("[source.daf]\n" + GRANT, r"source: unknown table. Each source is \[sources.NAME\]"),
        ("[sources]\n" + GRANT, "sources.preset: must be a table"),
        ("[sources.DAF]\n" + GRANT, "sources.DAF: a name is up to 40 lower-case letters"),
        (f"[sources.{'a' * 41}]\n{GRANT}", "a name is up to 40"),
        (
            "[sources.daf]\npreset = \u201cgrant\u201d",
            "sources.toml: not valid TOML: .*line 2.*left double quotation mark",
        ),
        ('[sources.daf]\r\npreset =\u00a0"grant"', "line 2.*no-break space"),
        ("[sources.daf]\npreset =", r"not valid TOML: .*end of document\)\.$"),
        (f"[sources.daf]\n{GRANT}".encode("utf-16"), "sources.toml: not UTF-8 text. Save it as UTF-8"),
    ],
)
def test_a_mistake_in_the_file_as_a_whole_is_named(read, saved, expected):
    with pytest.raises(SourcesError, match=expected):
        read(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SourcesError, match=r"absent\.toml: No such file"):
        read_configuration(tmp_path / "absent.toml")


def test_all_mistakes_are_reported_at_once(read):
    with pytest.raises(SourcesError) as raised:
        read(f'[sources.a]\n{GRANT}x = 1\nreply.status = 1\n[sources.b]\n{GRANT}[sources.c]\npreset = "x"')
    keys = [mistake.partition(":")[0] for mistake in raised.value.mistakes]
    assert keys == ["sources.a.x", "sources.a.reply.status", "sources.c.preset"]


def test_a_file_saved_on_windows_reads_the_same(read):
    text = f'# Caf\u00e9\n[sources.daf]\n{GRANT}reply.body = """a\nb"""\n'
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig")) == read(text)


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_only_what_a_user_could_write(name):
    table = tomllib.loads((PRESETS / f"{name}.toml").read_text())
    table.pop("about")
    table.pop("statement", None)  # A user gives that as options of `events import`.
    by_hand = describe(name, table)
    assert by_hand._replace(preset=name) == preset(name)


def test_an_override_changes_one_key_and_keeps_the_rest():
    stripe = preset("stripe")
    changed = describe("stripe", {"preset": "stripe", "timestamp": {"window_seconds": 600}})
    assert changed == stripe._replace(timestamp=stripe.timestamp._replace(window_seconds=600))


def test_an_empty_value_undoes_a_presets_key():
    table = {"preset": "givebutter", "auth": {"header": "", "query": "key"}}
    assert describe("daf", table).auth[:3] == ("token", "", "key")


def test_undoing_a_presets_resource_undoes_its_order_by_time():
    assert describe("daf", {"preset": "chariot", "event": {"resource_id": []}}).order.by == "none"
