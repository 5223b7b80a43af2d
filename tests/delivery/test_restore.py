from grant_webhook.deploy import restore
from tests.support import award


def test_restore_lists_what_was_waiting_for_a_destination_when_the_stack_was_deleted(app, crm, monkeypatch):
    app.send(award())
    while app.local.pump.publish():
        pass
    monkeypatch.setattr(restore, "import_stack", lambda *_: None)  # moto cannot import.
    notices = restore.Part("Notices", app.settings.notices_table, "taken back")
    restore.take_back(app.stack.aws, restore.Restoration(app.settings.stack, [notices], {"Resources": {}}, {}))
    problem = app.problems()["grant/undelivered"]
    assert problem.command == "grant-webhook events replay --to crm"
    assert "the stack was deleted while it waited" in problem.sentence
