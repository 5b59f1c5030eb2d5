import pytest

from benchmarks import lab


@pytest.fixture(scope="module")
def browser():
    if lab.chromium_path() is None:
        pytest.skip("Chromium is not installed")
    with lab.chromium() as browser:
        yield browser
