import numpy as np
import pytest

from workbench.analysis.harness.jobs import Timing
from workbench.analysis.harness.ratios import head_to_head
from workbench.analysis.harness.worker import Failure


def cold(first, *steps):
    return [Timing(first, np.array(steps, float) if steps else None)]


def test_only_what_both_backends_ran_is_counted():
    results = [
        {"ours": cold(10, 1, 1, 4), "peer": cold(30, 2, 2, 20)},
        {"ours": cold(20, 2), "peer": cold(90, 8)},
        {"ours": cold(60, 500), "peer": cold(50)},
        {"ours": cold(999, 999), "peer": Failure("refused", "")},
    ]
    table = head_to_head(results, "ours", "peer")
    assert table.attrs == {"compiled": 3, "documents": 2, "steps": 4}
    assert table.loc["step, mean"].tolist() == [2, 8, 4]
    assert table.loc["step, median"].tolist() == pytest.approx([1.5, 5, 5 / 1.5])
    assert table.loc["first mask, median"].tolist() == [20, 50, 2.5]
    assert table.loc["whole document, mean"].tolist() == [19, 76, 4]
    assert table.loc["slowest step"].tolist() == [4, 20, 5]
