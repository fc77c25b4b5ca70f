"""Fixtures that save a transcript and read it."""

import json

import pytest

from tests.transcripts.building import read


@pytest.fixture
def scan(tmp_path):
    """The runs and the problems of a file with these bytes, this text or this JSON value."""

    def save_and_read(content, format=None):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / "log.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, format)

    return save_and_read


@pytest.fixture
def runs_of(scan):
    def without_problems(content, format=None):
        runs, problems = scan(content, format)
        assert problems == []
        return runs

    return without_problems


@pytest.fixture
def run_of(runs_of):
    def only_run(content, format=None):
        (run,) = runs_of(content, format)
        return run

    return only_run
