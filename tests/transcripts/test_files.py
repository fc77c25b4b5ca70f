"""Files as people really save them, bad ones, and where they are found."""

import gzip
import io
import json
import os
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from headway._scan.reading import files_under, format_names, read_file
from headway._transcripts import json_rows, limits
from headway._transcripts.interface import Source
from headway._transcripts.json_rows import rows_in
from tests.transcripts.building import CHAT, CHAT_STORY, chat_run, lines, read, story, user
from tests.transcripts.test_atif import USER, trajectory

A, B, C = map(chat_run, "abc")
TEXT = "".join(json.dumps(run, ensure_ascii=False) + "\n" for run in (A, B))
SAVED = {
    "bom": "\ufeff" + TEXT,
    "joined files with boms": "\ufeff" + lines(A) + "\ufeff" + lines(B),
    "utf-16": TEXT.encode("utf-16"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "blank lines": "\n \n" + TEXT.replace("\n", "\n\t\n\n"),
    "no last newline": TEXT.rstrip(),
    "no newlines": TEXT.replace("\n", ""),
    "pretty": json.dumps(A, indent=2) + "\n" + json.dumps(B, indent=0),
    "array": json.dumps([A, B]),
    "pretty array": json.dumps([A, B], indent="\t").replace("\n", "\r\n"),
    "unknown rows": lines({"type": "header"}, A, {"type": "stats", "messages": 3}, {}, [], B),
    "last line being written": TEXT + lines(C)[:60],
    "last array being written": TEXT + lines(CHAT)[:60],
    "last character being written": TEXT.encode() + b'{"id": "\xc3',
    "nan and a lone surrogate": lines({**A, "score": float("nan"), "note": "\ud83d"}, B),
    "not utf-8 elsewhere": b'{"note": "caf\xe9"}\n' + TEXT.encode(),
    "zeros after a power cut": TEXT + "\0" * 100,
    "gzip": gzip.compress(("\ufeff" + TEXT).encode()),
    "joined gzip": gzip.compress(lines(A).encode()) + gzip.compress(lines(B).encode()),
    "joined zstd": zstandard.compress(lines(A).encode()) + zstandard.compress(lines(B).encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_how_a_file_was_saved_changes_nothing(runs_of, how):
    assert [(run.id, story(run)) for run in runs_of(SAVED[how])] == [("a", CHAT_STORY), ("b", CHAT_STORY)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("oops", "invalid JSON"),
        ("[INFO] started", "invalid JSON"),
        ("}", "invalid JSON"),
        ('{"id": "x", "messages": [', ""),
        ('{"id": "x", "mess', "ends inside a string"),
        ("42", "expected a JSON object"),
        ("null", "expected a JSON object"),
        ("[1]", "expected a JSON object"),
        ('{"n": ' + "9" * 5000 + "}", "too many digits"),
        ('{"messages": "hello"}', "not a list of messages"),
        ('{"messages": null}', "not a list of messages"),
        (json.dumps({"messages": [user(), 3]}), "list of objects"),
        (json.dumps({"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}]}]}), "name of a function"),
        (json.dumps({"messages": [{"role": "assistant", "tool_calls": "ls"}]}), "list of objects"),
        ('{"a":' * 300 + "1" + "}" * 300, "limit of 200 levels"),
        ('{"a":' + "[" * 100_000, "limit of 200 levels"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_line_is_reported_and_the_rest_is_read(scan, bad, cause, line):
    rows = [lines(A), lines(B)]
    rows.insert(line - 1, bad + "\n")
    runs, (problem,) = scan("".join(rows))
    assert [run.id for run in runs] == ["a", "b"]
    assert f"log.json:{line}: " in str(problem)
    assert cause in problem.message


def test_bad_lines_in_a_row_are_each_reported(scan):
    runs, problems = scan(lines(A) + "one\r\n\r\ntwo\n{three\n" + lines(B) + "four")
    assert ([run.id for run in runs], [problem.line for problem in problems]) == (["a", "b"], [2, 4, 5, 7])


@pytest.mark.parametrize("bad", ["[INFO] x\n", "[1]\n", lines({"role": "assistant", "tool_calls": [3]})])
def test_a_bad_line_among_messages_does_not_end_the_run(scan, bad):
    (run,), (problem,) = scan(lines(*CHAT[:2]) + bad + lines(CHAT[2]))
    assert (story(run), problem.line) == (CHAT_STORY, 3)


@pytest.mark.parametrize("broken", "abc")
@pytest.mark.parametrize("as_array", [True, False])
def test_a_bad_pretty_printed_run_costs_only_itself(scan, broken, as_array):
    text = json.dumps([A, B, C], indent=2) if as_array else "\n".join(json.dumps(run, indent=2) for run in (A, B, C))
    runs, (problem,) = scan(text.replace(f'"id": "{broken}",', '"id": oops,', 1))
    assert [run.id for run in runs] == [id for id in "abc" if id != broken]
    assert text.splitlines()[problem.line].strip() == f'"id": "{broken}",'


@pytest.mark.parametrize("text", [json.dumps([A, B]), json.dumps([A, B], indent=1), lines(A) + json.dumps(B, indent=1)])
def test_a_document_cut_short_is_reported(scan, text):
    (run,), (problem,) = scan(text[:-40])
    assert (run.id, problem.message) == ("a", "the JSON is cut short")


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_file_cut_short_gives_what_it_has(scan, compress):
    whole = compress(lines(*(chat_run(os.urandom(100).hex()) for _ in range(2000))).encode())
    runs, (problem,) = scan(whole[: len(whole) // 2])
    assert 700 < len(runs) < 1100
    assert "damaged or cut short" in problem.message


@pytest.mark.parametrize(
    "content",
    [
        "# Notes\n\nSome text.\n",
        "a,b\n1,2\n" * 5000,
        '{"name": "app", "role": "admin"}',
        "[1, 2]",
        b"\x89PNG\r\n\x1a\n\0",
    ],
    ids=lambda content: repr(content[:12]),
)
def test_an_unknown_file_gets_one_message_with_the_known_formats(scan, content):
    runs, (problem,) = scan(content)
    assert (runs, problem.unrecognised) == ([], True)
    assert all(name in str(problem) for name in ["log.json", *format_names()])


def test_an_unknown_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a #1?.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    runs, (problem,) = read(tmp_path / "a #1?.db")
    assert (runs, problem.unrecognised) == ([], True)


@pytest.mark.parametrize("content", ["", "\n\n", "[]", gzip.compress(b"", mtime=0)])
def test_an_empty_file_has_no_runs(runs_of, content):
    assert runs_of(content) == []


def test_files_of_several_formats_joined(runs_of):
    runs = runs_of(lines(A, trajectory(USER, session_id="t"), B))
    assert [(run.id, run.format) for run in runs] == [("a", "openai-chat"), ("t", "atif"), ("b", "openai-chat")]


def test_a_named_format_reads_what_is_not_recognised(scan, run_of):
    bare = {"steps": [USER]}
    assert scan(bare)[1][0].unrecognised
    assert run_of(bare, "atif").format == "atif"


@pytest.mark.parametrize("format", [name for name in format_names() if name != "openai-chat"])
def test_the_wrong_format_is_named_and_gives_no_empty_run(scan, format):
    runs, (problem,) = scan(A, format)
    assert runs == []
    assert f"not in the {format} format" in problem.message or problem.message.endswith(f"formats: {format}")


def test_a_value_over_the_size_limit_is_refused_and_the_rest_is_read(scan, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CHARACTERS", 100_000)
    monkeypatch.setattr(json_rows, "_PIECE", 10_000)
    runs, (problem,) = scan(lines(A, {**B, "note": "x" * 500_000}, {**C, "note": "x" * 90_000}))
    assert ([run.id for run in runs], problem.line) == (["a", "c"], 2)
    assert "limit of 100,000 characters" in problem.message


FLOODS = {
    "in one run": ('{"messages": [', "{},", "one JSON value has more than the limit of 3,000,000 objects and lists"),
    "after a message": (f"[{json.dumps(user())},", "{},", "more than the limit of 100,000 rows running"),
    "of empty lists": (f"[{json.dumps(user())},", "[],", "more than the limit of 100,000 rows running"),
    "alone": ("[", "{},", "not in a known format"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory that is enforced")
def test_small_files_that_unpack_to_a_flood_are_refused_within_a_gigabyte(tmp_path):
    causes = {}
    for number, (opening, item, cause) in enumerate(FLOODS.values()):
        flood = f"{opening}{item * 20_000_000}{{}}]".encode()
        path = tmp_path / f"{number}.json.{'gz' if number == 1 else 'zst'}"
        path.write_bytes(gzip.compress(flood, 1) if number == 1 else zstandard.compress(flood))
        causes[path.name] = cause
    (tmp_path / "last.jsonl").write_text(lines(A))
    capped = ["sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh", sys.executable, "-m", "headway"]
    done = subprocess.run([*capped, "scan", "--json", tmp_path], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout.splitlines()[-1])["id"]) == (2, "a")
    for (name, cause), message in zip(causes.items(), done.stderr.splitlines(), strict=True):
        assert message.partition(name)[2].lstrip(":1 ").startswith(cause)


def test_a_file_that_does_not_fit_in_memory_is_a_problem(scan, monkeypatch):
    def exhausted(text):
        raise MemoryError

    monkeypatch.setattr(json_rows, "_decode_quickly", exhausted)
    runs, (problem,) = scan(lines(A))
    assert (runs, problem.line) == ([], 1)
    assert "does not fit in memory" in problem.message


def test_problems_past_the_limit_are_counted(scan):
    runs, problems = scan(lines(A) + "oops\n" * 150 + lines(B))
    assert (len(runs), len(problems), problems[-1].message) == (2, 101, "and 50 more problems")


@pytest.mark.parametrize("layout", [lambda rows: lines(*rows), json.dumps, lambda rows: json.dumps(rows, indent=1)])
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(json_rows, "_PIECE", 100_000)
    (tmp_path / "log.json").write_text(layout([{**A, "note": "x" * 20_000}] * 1000))
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_file(tmp_path / "log.json"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (count, peak < 2_000_000) == (1000, True)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


class Trickle(io.StringIO):
    """Ends each read wherever the test says, so that every token is met cut in two."""

    def __init__(self, text, most):
        super().__init__(text, newline="")
        self.most = most

    def read(self, size):
        return super().read(self.most)

    def readline(self, size):
        return super().readline(self.most)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.fixed_dictionaries({"v": JSON}), max_size=4),
    st.sampled_from([None, 0, 2]),
    st.integers(1, 9),
    st.booleans(),
)
def test_where_a_read_ends_changes_nothing(rows, indent, most, as_array):
    text = "\n".join(json.dumps(value, indent=indent) for value in ([rows] if as_array else rows))
    source = Source(None)
    assert [row for row in rows_in(Trickle(text, most), source) if isinstance(row, dict)] == rows
    assert not source.problems


def test_standard_input_may_be_compressed(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(lines(*CHAT).encode()))))
    (run,), problems = read("-")
    assert (run.id, story(run), problems) == ("stdin", CHAT_STORY, [])


def test_progress_adds_up_to_the_size_on_disk(tmp_path):
    path, counts = tmp_path / "log.jsonl.gz", []
    path.write_bytes(gzip.compress(TEXT.encode()))
    list(read_file(path, on_bytes=counts.append))
    assert sum(counts) == path.stat().st_size


def test_a_missing_file_is_a_problem(tmp_path):
    runs, (problem,) = read(tmp_path / "gone.json")
    assert (runs, str(problem)) == ([], f"{tmp_path / 'gone.json'}: No such file or directory")


def test_a_folder_gives_each_transcript_once_in_order(tmp_path):
    wanted = ["a.JSON", "b.jsonl.gz", "c.ndjson", "deep/er/d.jsonl.zst", "deep/er/e.sqlite"]
    for name in [*wanted, "notes.md", "._a.json", ".git/x.json", "node_modules/p/package.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    (tmp_path / "link.json").symlink_to(tmp_path / "a.JSON")
    found = files_under([tmp_path, tmp_path / "c.ndjson", tmp_path / "notes.md"])
    assert [file.relative_to(tmp_path).as_posix() for file in found] == [*wanted, "notes.md"]
