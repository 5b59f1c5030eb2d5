"""The cache of compiled kernels, when it is new, shared, damaged or unusable."""

import os
import subprocess
import sys

PROGRAM = """
from __future__ import annotations
from workbench.engine.jit import entry, popcount

@entry
def ones(word: int) -> int:
    return popcount(word)

print(ones(255))
"""


def test_a_fault_of_the_cache_only_costs_a_compilation(tmp_path):
    (script := tmp_path / "kernel.py").write_text(PROGRAM)

    def compiles(cache, processes=1):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "NUMBA_DISABLE_JIT": "0"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, script]
        running = [subprocess.Popen(command, env=environment, **pipes) for _ in range(processes)]
        printed = [process.communicate(timeout=120) for process in running]
        assert [out for out, _ in printed] == ["8\n"] * processes, printed
        return any("compiling the engine's kernels" in error for _, error in printed)

    cache = tmp_path / "cache"
    assert compiles(cache, processes=2)
    assert not compiles(cache)
    for stored in cache.rglob("*.nbc"):
        stored.write_bytes(stored.read_bytes()[:100])
    assert compiles(cache)
    compiles(cache)
    assert not compiles(cache)
    (plain_file := tmp_path / "file").write_text("")
    assert compiles(plain_file)
