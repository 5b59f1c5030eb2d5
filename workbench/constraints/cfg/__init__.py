"""Grammars in Lark's notation."""

from workbench.constraints.cfg.constraint import Cfg, cfg

__all__ = ["Cfg", "cfg"]
