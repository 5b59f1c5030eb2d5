"""Import jsonschema without the seconds that its IRI checker, which we never call, takes to load.

Where `rfc3987_syntax` is installed, as it is beside JupyterLab, jsonschema imports it, and it
builds a few dozen parsers. It gets a stand-in that loads the real one on first use.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

_SLOW = "rfc3987_syntax"


def _is_valid_syntax(*arguments: Any) -> Any:
    return importlib.import_module(_SLOW).is_valid_syntax(*arguments)


def import_jsonschema() -> Any:
    if _SLOW in sys.modules or importlib.util.find_spec(_SLOW) is None:
        return importlib.import_module("jsonschema")
    sys.modules[_SLOW] = ModuleType(_SLOW)
    vars(sys.modules[_SLOW])["is_valid_syntax"] = _is_valid_syntax
    try:
        return importlib.import_module("jsonschema")
    finally:
        del sys.modules[_SLOW]
