import pytest

from grant_webhook.build import VERSION
from grant_webhook.deploy.project import check_pin, pin_of
from grant_webhook.operations.errors import Failure

PACKAGE = "grant-webhook[console,local]"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
FROM_GIT = {
    "url": "https://example.org/gw.git",
    "vcs_info": {"vcs": "git", "commit_id": COMMIT, "requested_revision": "v0.2.0"},
}
FROM_WHEEL = {"url": "file:///wheels/grant_webhook-0.2.0-py3-none-any.whl", "archive_info": {}}


@pytest.mark.parametrize(
    ("origin", "pinned"),
    [
        (FROM_GIT, f" @ git+https://example.org/gw.git@{COMMIT}"),
        (FROM_GIT | {"subdirectory": "gw"}, f" @ git+https://example.org/gw.git@{COMMIT}#subdirectory=gw"),
        (FROM_WHEEL, f" @ {FROM_WHEEL['url']}"),
        ({"url": "file:///src/our%20clone", "dir_info": {"editable": True}}, " @ file:///src/our%20clone"),
        ({}, f"=={VERSION}"),
    ],
)
def test_the_pin_is_what_the_package_was_installed_from(origin, pinned, tmp_path):
    pin = pin_of(origin)
    assert pin.requirement == PACKAGE + pinned
    (tmp_path / "requirements.txt").write_text(pin.requirement)
    check_pin(tmp_path, pin)


@pytest.mark.parametrize(
    ("origin", "text"),
    [
        (FROM_GIT, "grant-webhook @ git+https://example.org/gw@v0.2.0"),
        (FROM_GIT, "\ufeff# Ours\r\nrequests\r\ngrant-webhook[local] @ git+ssh://git@example.org/gw@0123456 # x\r\n"),
        (FROM_WHEEL, "./vendor/grant_webhook-0.2.0-py3-none-any.whl[local]"),
    ],
)
def test_a_pin_may_name_the_installed_release_in_its_own_way(tmp_path, origin, text):
    (tmp_path / "requirements.txt").write_text(text)
    check_pin(tmp_path, pin_of(origin))


@pytest.mark.parametrize(
    ("origin", "text"),
    [
        (FROM_GIT, "grant-webhook @ git+https://example.org/gw@v0.2.0.1"),
        (FROM_GIT, f"# {PACKAGE} @ git+https://example.org/gw.git@{COMMIT}\ngrant-webhook @ git+https://x.org/gw@v1"),
        (FROM_WHEEL, "./grant_webhook-0.3.0-py3-none-any.whl"),
        ({}, f"grant-webhook==9.0\nother=={VERSION}"),
        ({}, f"{PACKAGE}=={VERSION}.1"),
        (FROM_GIT, ""),
        ({"url": "file:///src/grant-webhook", "dir_info": {}}, f"{PACKAGE} @ git+https://x.org/grant-webhook@v1"),
    ],
)
def test_a_pin_of_another_release_is_refused(tmp_path, origin, text):
    (tmp_path / "requirements.txt").write_text(text)
    with pytest.raises(Failure, match="is not the one that"):
        check_pin(tmp_path, pin_of(origin))
