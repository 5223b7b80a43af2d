import pytest


@pytest.fixture
def bring(run, tmp_path):
    """Runs `events import` on a file with these lines."""

    def bring(source, lines, *options):
        path = tmp_path / "export"
        path.write_bytes(b"\n".join(line if isinstance(line, bytes) else line.encode() for line in lines))
        return run("events", "import", source, path, *options)

    return bring
