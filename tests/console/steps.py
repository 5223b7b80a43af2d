"""What a sender or an operator does in the console's tests."""

from grant_webhook.aws.secrets import parse_secret
from tests.support import award

NEW_SECRET = "their-new-secret"


def deliver(app, *bodies, source="grant"):
    """Send each body, and let it settle before the next."""
    for body in bodies:
        app.send(body, source)
        app.events()
    app.audit_lines()


def rotate_early(app, *sequences, source="grant"):
    """The sender signs these updates with a secret that the stack does not have yet."""
    for sequence in sequences:
        app.send(award(sequence), source, secret=NEW_SECRET)


def store_new_secret(app, source="grant"):
    app.stack.secrets.write(source, parse_secret(NEW_SECRET, "new").keys)


def queued(app):
    return [event["sequence"] for event in app.events()]


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def press(page, name):
    page.get_by_role("button", name=name).click()


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    press(page, "Search")


def preview_replay(page):
    page.goto("dead-letters")
    follow(page, "Replay all")


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_bytes()
