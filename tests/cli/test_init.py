"""`init` and `template`: the folder that a user deploys from."""

import sys
import tomllib

import pytest
import yaml

from grant_webhook.aws.template import load_template
from grant_webhook.cli import stack
from grant_webhook.deploy.project import check_generated_files, check_pin, installed_pin
from grant_webhook.operations.errors import Failure
from tests.support import ROOT

EMAIL = ("--alarm-email", "grants@example.org")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def folder(run, tmp_path, monkeypatch):
    made = tmp_path / "our hooks"
    assert run("init", made, *EMAIL).code == 0
    monkeypatch.chdir(made)
    return made


def test_the_folder_is_a_repository_with_none_of_our_python(folder):
    assert (folder / ".git").is_dir()
    assert set(contents(folder)) == {
        ".github/workflows/grant-webhook.yml",
        ".gitignore",
        "Makefile",
        "README.md",
        "requirements.txt",
        "samconfig.toml",
        "sources.toml",
        "template.yaml",
    }


def test_a_new_folder_passes_every_check_of_the_build(folder, run):
    check_pin(folder, installed_pin())
    check_generated_files(folder)
    assert run("check").code == 0
    assert load_template(folder / "template.yaml") == load_template()


@pytest.mark.parametrize("environment", ["default", "staging"])
def test_each_stack_is_a_clones_with_an_address_for_its_alarms(folder, environment):
    """So a stack that a clone deployed is upgraded, and not deployed a second time."""
    ours = tomllib.loads((folder / "samconfig.toml").read_text())[environment]
    clones = tomllib.loads((ROOT / "samconfig.toml").read_text())[environment]
    overrides = ours["deploy"]["parameters"].pop("parameter_overrides").split()
    assert overrides[0] == 'AlarmEmail="grants@example.org"'
    assert overrides[1:] == clones["deploy"]["parameters"].pop("parameter_overrides", "").split()
    assert ours.items() <= clones.items()


def test_the_workflow_deploys_only_a_push_and_installs_nothing_where_it_has_a_role(folder):
    workflow = yaml.safe_load((folder / ".github/workflows/grant-webhook.yml").read_text())
    build, deploy = workflow["jobs"]["build"], workflow["jobs"]["deploy"]
    assert deploy["if"] == "github.event_name == 'push' && vars.AWS_ROLE_ARN != ''"
    assert [step["run"].split()[:2] for step in deploy["steps"] if "run" in step] == [
        ["tar", "-xzf"],
        ["sam", "deploy"],
    ]
    assert (workflow["permissions"], build["permissions"]) == ({}, {"contents": "read"})


def test_init_keeps_the_files_that_are_there_and_then_needs_no_address(run, tmp_path):
    own = {"sources.toml": b"# ours", "samconfig.toml": b"# ours too", "README.md": b"Ours."}
    for name, content in own.items():
        (tmp_path / name).write_bytes(content)
    ran = run("init", tmp_path)
    assert ran.code == 0
    assert f"Kept  {tmp_path / 'sources.toml'}" in ran.out
    assert contents(tmp_path).items() > own.items()


def test_init_a_second_time_changes_nothing(folder, run):
    before = contents(folder)
    ran = run("init", folder, "--alarm-email", "other@example.org")
    assert "--alarm-email was not used" in ran.err
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["template.yaml", "Makefile"])
def test_neither_command_touches_another_projects_file(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sources.toml").touch()
    (tmp_path / name).write_text("theirs")
    assert f"already has another {name}" in run("init", ".", *EMAIL).err
    assert f"did not write this {name}" in run("template").err
    assert contents(tmp_path) == {name: b"theirs", "sources.toml": b""}


@pytest.mark.parametrize("address", ["", "grants", "a@example.org, b@example.org", 'a@example.org" KeepRecords="false'])
def test_what_is_not_one_address_is_refused_before_anything_is_written(run, tmp_path, address):
    ran = run("init", tmp_path / "new", "--alarm-email", address)
    assert "is not one address" in ran.err
    assert not (tmp_path / "new").exists()


def test_without_a_terminal_the_address_must_be_an_option(run, tmp_path):
    assert "pass --alarm-email" in run("init", tmp_path).err


def test_on_a_terminal_the_address_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(stack.typer, "prompt", lambda *_, **__: " o'brien@example.org ")
    stack.init(tmp_path)
    assert 'AlarmEmail=\\"o\'brien@example.org\\"' in (tmp_path / "samconfig.toml").read_text()


@pytest.mark.parametrize("name", ["template.yaml", "Makefile"])
def test_a_file_of_another_release_fails_the_build_until_the_named_command_is_run(folder, run, name):
    with (folder / name).open("a") as file:
        file.write("Another: release\n")
    assert "Run `grant-webhook template`" in run("bundle", "build/Function").err
    assert f"Wrote {name}" in run("template").out
    check_generated_files(folder)


def test_line_endings_and_a_byte_order_mark_are_no_mismatch(folder):
    template = folder / "template.yaml"
    template.write_bytes(b"\xef\xbb\xbf" + template.read_bytes().replace(b"\n", b"\r\n"))
    check_generated_files(folder)
    template.unlink()
    with pytest.raises(Failure, match=r"template\.yaml must be"):
        check_generated_files(folder)


def test_a_pin_that_is_not_installed_fails_the_build(folder, run):
    (folder / "requirements.txt").write_text("grant-webhook @ git+https://example.org/gw@v9.0.0\n")
    assert "pip install --force-reinstall -r requirements.txt" in run("bundle", "build/Function").err


def test_debug_adds_the_traceback_to_an_errors_sentence(run, tmp_path):
    plain = run("init", tmp_path)
    debugged = run("init", "--debug", tmp_path)
    assert "Traceback" not in plain.err
    assert debugged.err.startswith("Traceback")
    assert debugged.err.endswith(plain.err)
    assert debugged.code == plain.code


def test_an_edit_that_would_admit_old_events_again_fails_the_build(folder, run):
    assert run("check").code == 0
    with (folder / "sources.toml").open("a") as sources:
        sources.write('[sources.grant.event]\nid = "reference"\n')
    assert "a retry would pass as a new event" in run("bundle", "build/Function").err
