import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import workbench as wb

TOKENS = ["1", "2", "!", "[", "]", b"\xc3", "</script>"]
CONSTRAINTS = [
    None,
    list[int],
    wb.regex("[12]{3}"),
    wb.choice(["1", "21"]),
    wb.cfg('top: "1" "2"', start="top"),
    wb.gbnf('root ::= "2"+'),
    wb.regex("[12]{2}") - wb.choice(["11"]),
    wb.json_schema({"maximum": 1.5, "type": "integer"}, whitespace="compact"),
]


@pytest.fixture
def model(scripted):
    return scripted(TOKENS, lambda text: {"<end>": 9 * len(text), "!": 4, "]": 3, "1": 2, "2": 1})


def assert_same(trace, path):
    trace.save(path)
    loaded = wb.load_trace(path)
    pd.testing.assert_frame_equal(loaded.to_frame(), trace.to_frame())
    for name in ("prompt", "model", "backend", "options", "finish", "text"):
        assert getattr(loaded, name) == getattr(trace, name)
    assert loaded.findings() == trace.findings()
    for step in range(len(trace)):
        assert (loaded.replay.mask(step) == trace.replay.mask(step)).all()
    return loaded


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_a_trace_comes_back(model, constraint, tmp_path):
    loaded = assert_same(model("é", constraint, stop=["zz"], seed=3).trace, tmp_path / "a")
    with pytest.raises(wb.WorkbenchError, match="no live model"):
        loaded.branch(0, 0)


@pytest.mark.parametrize("start", [None, "["])
def test_with_reasoning(model, start, tmp_path):
    ask = wb.Generator(model, wb.regex("[12]"), reasoning=wb.Reasoning(end="!", start=start))
    assert_same(ask("Go.").trace, tmp_path / "a")


def test_a_rejected_trace(model, tmp_path):
    assert_same(wb.trace(model, "Go.", wb.regex("11"), "12"), tmp_path / "a")


def rewritten(data, **changes):
    arrays = dict(np.load(io.BytesIO(data)))
    header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
    arrays |= changes | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "not a trace"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: pickle.dumps([1]), "not a trace"),
        (lambda data: rewritten(data, token=np.array([{}], object)), "damaged"),
        (lambda data: rewritten(data, token=np.array([99, 99, 99])), "damaged"),
        (lambda data: rewritten(data, header={"version": 2}), "version 2"),
        (
            lambda data: rewritten(
                data, header={"constraint": {"kind": "load", "source": "x", "options": {}}}
            ),
            "damaged",
        ),
    ],
)
def test_a_bad_file(model, tmp_path, damage, words):
    path = tmp_path / "a"
    model("Go.", wb.regex("11")).trace.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.load_trace(path)
