import json

import pytest

from hf_vqa.cli.main import main


@pytest.fixture
def save(tmp_path):
    """Writes JSON, or text or bytes as they are, and returns the path."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def score(capsys):
    """Runs `hf-vqa score` and returns what it prints: its result, or its message where it must fail."""

    def run(*arguments, fails=False):
        status = main(["score", *map(str, arguments)])
        printed = capsys.readouterr()
        assert status == fails, printed.err
        if fails:
            assert printed.out == ""
            return printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return run


@pytest.fixture
def golden_vqa(shared_data):
    with (shared_data / "golden" / "vqa_accuracy.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
