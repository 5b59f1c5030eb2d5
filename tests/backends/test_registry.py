import sys

import pytest

import workbench as wb
from workbench.backends import registry


def test_an_unknown_backend_lists_the_known_ones():
    with pytest.raises(wb.WorkbenchError, match="no backend 'xgramar'.*native, xgrammar"):
        wb.compile(int, wb.Vocabulary([b"1", None], [1]), "xgramar")


def test_a_missing_backend_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "outlines_core", None)
    with pytest.raises(wb.MissingExtraError, match="Run: pip install outlines-core"):
        registry.check("outlines_core")
