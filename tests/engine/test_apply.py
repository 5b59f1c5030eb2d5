import numpy as np
import pytest

from workbench.engine.apply import masked


@pytest.mark.parametrize("width", [1, 31, 64, 70, 96, 200])
def test_logits_of_any_width_are_masked_as_numpy_would(width):
    rng = np.random.default_rng(width)
    masks = rng.integers(-(2**31), 2**31, (3, 3), np.int32)
    logits = rng.standard_normal((3, 2 * width), np.float32)[:, ::2]
    bits = np.unpackbits(masks.view(np.uint8), axis=1, count=width, bitorder="little")
    assert np.array_equal(masked(logits, masks), np.where(bits, logits, -np.inf))
