"""The figures that sum up many cases, for two backends on the cases that both can run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from workbench.analysis.harness.jobs import Timing
from workbench.analysis.harness.worker import Failure


def head_to_head(
    results: Iterable[Mapping[str, list[Timing] | Failure]], one: str, other: str
) -> pd.DataFrame:
    """Microseconds, cold. `ratio` is `other` over `one`, so above 1 means that `one` is faster.

    First masks count where both compile, and steps where both also take the whole document.
    """
    pairs = [
        (ours[0], theirs[0])
        for ours, theirs in ((result[one], result[other]) for result in results)
        if not isinstance(ours, Failure) and not isinstance(theirs, Failure)
    ]
    whole = [pair for pair in pairs if all(t.steps is not None and len(t.steps) for t in pair)]
    columns = {}
    for side, name in enumerate((one, other)):
        first = pd.Series([pair[side].first_mask for pair in pairs], dtype=float)
        walks = [np.asarray(pair[side].steps) for pair in whole]
        steps = pd.Series(np.concatenate([[], *walks]))
        documents = pd.Series(
            [pair[side].first_mask + walk.sum() for pair, walk in zip(whole, walks, strict=True)],
            dtype=float,
        )
        columns[name] = {
            "step, mean": steps.mean(),
            "step, median": steps.median(),
            "step, 99th percentile": steps.quantile(0.99),
            "first mask, median": first.median(),
            "whole document, mean": documents.mean(),
            "first mask, 99th percentile": first.quantile(0.99),
            "slowest step": steps.max(),
        }
    table = pd.DataFrame(columns).rename_axis("µs")
    table["ratio"] = table[other] / table[one]
    table.attrs = {"compiled": len(pairs), "documents": len(whole), "steps": len(steps)}
    return table
