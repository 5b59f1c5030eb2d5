import json

import pytest

import workbench as wb
from workbench.cli import main

GENERATE = ["generate", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct"]


def test_a_file_of_prompts_gives_json_lines_and_traces(tmp_path, capsys):
    (tmp_path / "prompts.txt").write_bytes(b"\xef\xbb\xbfPick a digit.\r\n\r\nPick another.\r\n")
    (tmp_path / "digit.json").write_text('{"enum": [1, 2, 3]}')
    arguments = ["--file", tmp_path / "prompts.txt", "--lines", "--json"]
    arguments += ["--schema", tmp_path / "digit.json", "--trace", tmp_path / "new/run.trace"]
    assert main([*GENERATE, *map(str, arguments)]) == 0
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [row["prompt"] for row in rows] == ["Pick a digit.", "Pick another."]
    assert {row["value"] for row in rows} <= {1, 2, 3}
    assert wb.load_trace(tmp_path / "new/run-2.trace").text == rows[1]["text"]


def test_a_cut_off_prints_no_answer_but_keeps_its_page(tmp_path, capsys):
    arguments = ["Count.", "--regex", "[0-9]{30}", "--max-tokens", "2"]
    assert main([*GENERATE, *arguments, "--trace", str(tmp_path / "run.html")]) == 1
    printed = capsys.readouterr()
    assert printed.out == "\n" and "max_tokens=2" in printed.err
    assert (tmp_path / "run.html").read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize("arguments", [["--max-tokens", "0"], ["--backend", "x"], ["--regex", "("]])
def test_bad_arguments_are_found_before_the_model_loads(arguments, capsys):
    assert main(["generate", "Go.", "--model", "./no-such-model", *arguments]) == 2
    assert "no-such-model" not in capsys.readouterr().err
