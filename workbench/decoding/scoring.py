"""From rows of logits and their masks to the chosen tokens and a trace's numbers.

The same lines run on NumPy arrays and on torch tensors. So logits on an accelerator stay there:
the bitmasks go to the device, and about a hundred numbers a row come back.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.decoding.options import Options
from workbench.runtimes.base import Logits, on_host

TOP = 20
_FLOOR = -80.0  # keeps exp() clear of subnormal numbers, and 0 * -inf out of entropies


class Top(NamedTuple):
    """Some tokens, likeliest first, with the model's log-probabilities before the mask."""

    ids: NDArray[np.int32]
    logprobs: NDArray[np.float32]


class Score(NamedTuple):
    """One row's numbers. `log_kept` is -inf if no allowed token is possible, NaN on bad logits."""

    token: int
    logprob: float
    log_kept: float
    entropy: float
    masked_entropy: float
    top: Top
    top_allowed: Top
    best_masked: tuple[int, float] | None


class _Softmax(NamedTuple):
    shifted: Any
    weights: Any
    log_total: Any
    entropy: Any


def score(
    logits: Logits,
    masks: NDArray[np.int32],
    options: Options,
    uniforms: Sequence[float],
    given: Sequence[int],
) -> list[Score]:
    """Choose a token for each row with its uniform draw, unless `given` names one (not -1)."""
    xp: Any = np if isinstance(logits, np.ndarray) else importlib.import_module("torch")
    if xp is np and len(logits) > 1:  # one row's arrays stay in the CPU's cache, which is quicker
        each = zip(logits[:, None], masks[:, None], uniforms, given, strict=True)
        return [score(row, mask, options, [draw], [token])[0] for row, mask, draw, token in each]
    device, rows = logits.device, xp.arange(len(logits), device=logits.device)
    width = 32 * max(masks.shape[1], -(-logits.shape[1] // 32))
    logits = _padded(xp, logits, width, -np.inf)
    allowed = _unpack(masks, width, logits)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        kept, lost = xp.where(allowed, logits, -np.inf), xp.where(allowed, -np.inf, logits)
        (top, top_logits), (legal, legal_logits) = _top(xp, logits, rows), _top(xp, kept, rows)
        before = _softmax(xp, logits, top_logits[:, :1])
        after = _softmax(xp, kept, legal_logits[:, :1])
        if options.temperature:
            chosen = _draw(
                xp,
                after,
                rows,
                options,
                xp.asarray(uniforms, dtype=_wide(xp, logits), device=device),
            )
        else:
            chosen = kept.argmax(1)
        named = xp.asarray(given, device=device)
        chosen, masked = xp.where(named < 0, chosen, named), lost.argmax(1)
        log_kept = xp.where(legal_logits[:, 0] == -np.inf, -np.inf, after.log_total)
        logs = xp.column_stack(
            [logits[rows, chosen], log_kept, lost[rows, masked], top_logits, legal_logits]
        )
        numbers = xp.column_stack([before.entropy, after.entropy, logs - before.log_total[:, None]])
    ids = on_host(xp.column_stack([chosen, masked, top, legal])).astype(np.int32)
    return [_read(*row) for row in zip(ids, on_host(numbers), strict=True)]


def apply_mask(logits: Logits, masks: NDArray[np.int32]) -> Logits:
    """Rows of NumPy, torch or MLX logits, with -inf wherever their rows of `masks` forbid."""
    library = type(logits).__module__.partition(".")[0]
    xp = importlib.import_module("mlx.core" if library == "mlx" else library)
    if library == "torch" and logits.is_cpu and logits.dtype == xp.float32:  # our kernel is quicker
        return xp.from_numpy(apply_mask(logits.detach().numpy(), masks))
    if library == "numpy" and logits.dtype == np.float32:
        from workbench.engine.apply import masked  # loads numba

        return masked(logits, masks)
    allowed = _unpack(masks, logits.shape[1], masks if library == "mlx" else logits)
    return xp.where(xp.array(allowed) if library == "mlx" else allowed, logits, -np.inf)


def _unpack(masks: NDArray[np.int32], width: int, like: Logits) -> Any:
    """Rows of bitmasks as `width` booleans each, beside the array `like`."""
    if isinstance(like, np.ndarray):
        bits = np.unpackbits(masks.view(np.uint8), axis=1, count=width, bitorder="little")
        return bits.view(np.bool_)
    torch = importlib.import_module("torch")
    words = torch.asarray(masks, device=like.device)[:, :, None]
    shifts = torch.arange(32, dtype=torch.int32, device=like.device)
    return _padded(torch, (words >> shifts & 1).flatten(1) == 1, width, False)[:, :width]


def _padded(xp: Any, values: Any, width: int, filler: Any) -> Any:
    if values.shape[1] >= width:
        return values
    shape = (len(values), width - values.shape[1])
    return xp.hstack([values, xp.full(shape, filler, dtype=values.dtype, device=values.device)])


def _top(xp: Any, values: Any, rows: Any) -> tuple[Any, Any]:
    """The ids and values of each row's largest, in order.

    Seen as a grid of 32 lines, a row has its n largest in the n columns with the largest maxima,
    so only those columns are sorted.
    """
    columns = values.shape[1] // 32
    best = xp.argsort(-xp.amax(values.reshape(-1, 32, columns), 1), 1)[:, None, :TOP]
    ids = (best + columns * xp.arange(32, device=values.device)[:, None]).reshape(len(values), -1)
    ids = ids[rows[:, None], xp.argsort(-values[rows[:, None], ids], 1)[:, :TOP]]
    return ids, values[rows[:, None], ids]


def _softmax(xp: Any, values: Any, peak: Any) -> _Softmax:
    shifted = values - peak
    floored = shifted.clip(_FLOOR, 0)
    weights = xp.exp(floored)
    total = weights.sum(1)
    floored *= weights
    entropy = xp.log(total) - floored.sum(1) / total
    return _Softmax(shifted, weights, peak[:, 0] + xp.log(total), entropy)


def _wide(xp: Any, like: Any) -> Any:
    """A running sum in float32 would lose the tail, but Apple's GPUs have nothing wider."""
    return xp.float32 if str(like.device).startswith("mps") else xp.float64


def _draw(xp: Any, after: _Softmax, rows: Any, options: Options, uniforms: Any) -> Any:
    scaled = (
        after.shifted
        if options.temperature == 1
        else after.shifted / max(options.temperature, 1e-30)
    )
    weights = after.weights if options.temperature == 1 else xp.exp(scaled.clip(_FLOOR, 0))
    weights = weights * (scaled > _FLOOR)
    if options.top_k or options.top_p < 1:
        ranked = -(np.sort(-weights, 1) if xp is np else xp.sort(-weights, 1).values)
        sums = ranked[:, : options.top_k or None].cumsum(1, dtype=uniforms.dtype)
        last = (sums < options.top_p * sums[:, -1:]).sum(1)
        weights = weights * (weights >= ranked[rows, last][:, None])
    sums = weights.cumsum(1, dtype=uniforms.dtype)
    # The target is above 0 and at most the total, so the token that reaches it has some weight.
    target = (1 - uniforms).clip(1e-30, 1) * sums[:, -1]
    return (sums < target[:, None]).sum(1)


def _read(ids: NDArray[np.int32], numbers: NDArray[np.float32]) -> Score:
    entropy, masked_entropy, logprob, log_kept, masked_logprob = numbers[:5].tolist()
    tops = []
    for tokens, logprobs in zip(ids[2:].reshape(2, -1), numbers[5:].reshape(2, -1), strict=True):
        possible = logprobs > -np.inf
        tops.append(Top(tokens[possible], logprobs[possible]))
    best_masked = (int(ids[1]), masked_logprob) if masked_logprob > -np.inf else None
    return Score(
        int(ids[0]),
        logprob,
        min(log_kept, 0.0),
        entropy,
        masked_entropy if len(tops[1].ids) > 1 else 0.0,
        tops[0],
        tops[1],
        best_masked,
    )
