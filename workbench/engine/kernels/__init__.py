"""The compiled part of the engine.

Kernels work on two int32 arrays, whose records `workbench.engine.kernels.layout` describes: `m`,
an automaton's memory, and `v`, a vocabulary's tables. An address is an index into one of them.
"""
