import contextlib
import dataclasses
import json

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.disagreement import Disagreements

TOKENS = [b"y", b"e", b"s", b"ye", b"yes", b"!", b"?", None]


def test_a_forced_spelling_with_its_probability():
    pytest.importorskip("llguidance")
    vocabulary, names = wb.Vocabulary(TOKENS, [7]), ["native", "llguidance"]
    logits = np.log(np.array([2, 9, 9, 1, 5, 9, 9, 9], np.float32))
    with contextlib.closing(Disagreements(wb.regex("yes[!?]"), vocabulary, names)) as backends:
        first = backends.at([0, 1, 2, 5], 0, logits)
        # llguidance would not have written y, e, s, but can go on from there.
        later = backends.at([0, 1, 2, 5], 3)
        astray = backends.at([5], 1)
        with pytest.raises(wb.WorkbenchError, match="no step 2"):
            backends.at([5], 2)
    (group,) = json.loads(json.dumps(dataclasses.asdict(first)))["groups"]
    assert first.allowed == {"native": 3, "llguidance": 1}
    assert (group["cause"], group["masked_by"]) == ("other tokenizations", "llguidance")
    assert group["tokens"] == [[0, "y"], [3, "ye"]]
    assert group["probability"] == pytest.approx((2 + 1) / (2 + 1 + 5))
    assert (later.allowed, later.groups) == ({"native": 2, "llguidance": 2}, [])
    assert list(astray.absent) == names
