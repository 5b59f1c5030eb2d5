"""A model joined to a constraint."""

from __future__ import annotations

import dataclasses
import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from workbench.backends import registry
from workbench.backends.protocol import Compiled
from workbench.constraints.base import Constraint
from workbench.constraints.python_types import as_constraint
from workbench.constraints.reasoning import Phase, Reasoned, Reasoning
from workbench.decoding.drafting import Drafter
from workbench.decoding.free import FreeText
from workbench.decoding.loop import decode
from workbench.decoding.options import OptionError, Options, check_count
from workbench.decoding.output import Output
from workbench.decoding.row import Row, Setup
from workbench.decoding.spelling import Speller
from workbench.decoding.stream import Stream
from workbench.decoding.trace import Trace
from workbench.engine.vocabulary import Vocabulary
from workbench.inputs import Chat
from workbench.models.processor import LogitsProcessor
from workbench.runtimes.base import ModelError, Processor, Prompt, Runtime
from workbench.runtimes.prompts import prepare

if TYPE_CHECKING:
    from workbench.models.model import Model


class Generator:
    """Generates under one constraint, which it compiles once. Without one, the text is free.

    `processor` is a logits processor written for the model's own library, run before the mask.
    `end_ids` join the end tokens that the tokenizer and the model's settings name.

    >>> import workbench as wb
    >>> model = wb.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> ask = wb.Generator(model, wb.choice(["Paris", "Rome"]))
    >>> ask.batch(["Name the capital of France.", "Name the capital of Italy."])
    ['Paris', 'Rome']
    """

    def __init__(
        self,
        model: Model,
        output_type: Any = None,
        backend: str | None = None,
        *,
        processor: Processor | None = None,
        reasoning: Reasoning | None = None,
        end_ids: Iterable[int] = (),
    ) -> None:
        if not isinstance(getattr(model, "runtime", None), Runtime):
            raise ModelError(
                f"A {type(model).__name__} is not a workbench model. "
                "Use wb.load(name), or wrap it with wb.from_transformers or its like."
            )
        if isinstance(processor, LogitsProcessor) and output_type is None:
            output_type, backend, processor = processor.constraint, processor.backend, None
        self.model, self.backend, self.reasoning = model, backend or "native", reasoning
        registry.check(self.backend)
        self.constraint = None if output_type is None else as_constraint(output_type)
        vocabulary = model.vocabulary
        if reasoning:
            self._needs_native("reasoning")
            vocabulary = _naming(vocabulary, (reasoning.start, reasoning.end))
        self.vocabulary = vocabulary.with_ends(end_ids)
        spell = Speller(model.runtime, self.vocabulary)
        self._setup = Setup(
            model.runtime,
            spell,
            Drafter(self.vocabulary, spell, model.runtime.token_cost),
            processor,
        )
        self._compiled: dict[tuple[int, Phase], tuple[Constraint | None, Compiled, Any]] = {}
        self._compile(self.constraint, "answer")
        self.unfinished: list[Output | None] | None = None  # the last batch that ended early

    def __call__(self, prompt: Any, **options: Any) -> Output:
        """One answer. The options are those of `workbench.decoding.options.Options`."""
        return self.run(self.row(prompt, self._options(options)))

    def stream(self, prompt: Any, **options: Any) -> Stream:
        return Stream(self.row(prompt, self._options(options)))

    def batch(
        self,
        prompts: Iterable[Any],
        constraints: Iterable[Any] | None = None,
        *,
        batch_size: int = 16,
        progress: bool | None = None,
        **options: Any,
    ) -> list[Output]:
        """An answer for each prompt, under its own constraint if `constraints` is given.

        If a row fails, the others still run. Then the first error is raised, with `.results` (None
        for a row without an answer) and `.errors` by index. An interrupt has both as well, and
        `self.unfinished` keeps the same results.
        """
        results: list[Any] = []
        errors: dict[int, Exception] = {}
        total = len(prompts) if isinstance(prompts, Sized) else None
        if progress is None:
            progress = sys.stderr.isatty() or "ipykernel" in sys.modules
        finished = self.as_completed(prompts, constraints, batch_size=batch_size, **options)
        try:
            for index, result in tqdm(
                finished, total=total, disable=not progress, delay=1, leave=False
            ):
                results += [None] * (max(total or 0, index + 1) - len(results))
                if isinstance(result, Exception):
                    errors[index] = result
                else:
                    results[index] = result
            if errors:
                first = errors[min(errors)]
                first.add_note(
                    f"Prompt {min(errors)} failed, with {len(errors) - 1} more of {len(results)}. "
                    "The other answers are in this error's .results."
                )
                raise first
        except BaseException as error:
            self.unfinished = results + [None] * ((total or 0) - len(results))
            vars(error).update(results=self.unfinished, errors=errors)
            raise
        return results

    def as_completed(
        self,
        prompts: Iterable[Any],
        constraints: Iterable[Any] | None = None,
        *,
        batch_size: int = 16,
        **options: Any,
    ) -> Iterator[tuple[int, Output | Exception]]:
        """Each prompt's index with its answer or error, as it finishes. Nothing is kept."""
        check_count("batch_size", batch_size, 1)
        if isinstance(prompts, str) or not isinstance(prompts, Iterable):
            raise OptionError("A batch takes a list of prompts. For one, call the generator.")
        if (
            isinstance(prompts, Sized)
            and isinstance(constraints, Sized)
            and len(prompts) != len(constraints)
        ):
            raise OptionError(
                f"There are {len(prompts)} prompts for {len(constraints)} constraints."
            )
        settings, repeats = self._options(options, constraints), Counter[int]()
        indices: dict[Row, int] = {}
        refused: list[tuple[int, Exception]] = []
        if constraints is None:
            pairs: Iterable[tuple[Any, Any]] = ((prompt, None) for prompt in prompts)
        else:
            pairs = zip(prompts, constraints, strict=True)

        def rows() -> Iterator[Row]:
            for index, (prompt, constraint) in enumerate(pairs):
                try:
                    row = self.row(prompt, settings, constraint, repeats=repeats)
                except Exception as error:
                    refused.append((index, error))
                else:
                    indices[row] = index
                    yield row

        # A processor may keep state, so it sees one text from start to end before the next.
        for finished in decode(rows(), 1 if self._setup.processor else batch_size):
            yield from (
                (indices.pop(row), row.result) for row in finished if row.result is not None
            )
            while refused:
                yield refused.pop()
        yield from refused

    def row(
        self,
        prompt: Any,
        options: Options,
        constraint: Any = None,
        given: Sequence[int] = (),
        only_given: bool = False,
        repeats: Counter[int] | None = None,
    ) -> Row:
        """A generation that is ready for the loop, and starts with the tokens `given`."""
        runtime = self.model.runtime
        prepared = prepare(runtime, prompt, options.chat)
        if outside := [token for token in given if not 0 <= token < self.vocabulary.size]:
            raise OptionError(f"There is no token {outside[0]} in {self.vocabulary.size:,} tokens.")
        whole, compiled = self._compile(
            self.constraint if constraint is None else constraint, self._phase(prepared)
        )
        if whole is not None and options.on_limit == "close":
            self._needs_native('on_limit="close"')
        if hasattr(self._setup.processor, "reset"):
            self._setup.processor.reset()  # type: ignore[union-attr]
        live = _Live(self, prompt, options, constraint)
        trace = Trace(
            prepared.text, whole, self.vocabulary, runtime.name, self.backend, options, live=live
        )
        random = _random(options.seed, prepared, repeats)
        return Row(self._setup, prepared, compiled.matcher(), trace, random, given, only_given)

    @staticmethod
    def run(row: Row) -> Output:
        for _ in decode([row]):
            pass
        if isinstance(row.result, Exception):
            raise row.result
        assert row.result is not None
        return row.result

    def spell(self, text: str) -> tuple[int, ...] | None:
        """The usual tokens of `text` as an output, or None if the vocabulary cannot spell it."""
        return self._setup.spell(text.encode(errors="surrogatepass"), True)

    def _options(self, given: dict[str, Any], constraints: Any = None) -> Options:
        if self.constraint is None and constraints is None and "max_new_tokens" in given:
            given = {"on_limit": "close"} | given  # free text, cut as Transformers cuts it
        return Options.read(**given)

    def _needs_native(self, feature: str) -> None:
        if self.backend != "native":
            raise OptionError(f'{feature} needs backend="native", not {self.backend!r}.')

    def _phase(self, prompt: Prompt) -> Phase:
        if self.reasoning is None:
            return "answer"
        markers = (self.reasoning.start, self.reasoning.end)
        names = [n for n in self.vocabulary.names.values() if n not in markers and n in prompt.text]
        turn = max((prompt.text.rfind(name) + len(name) for name in names), default=0)
        return self.reasoning.phase(prompt.text[turn:])

    def _compile(self, constraint: Any, phase: Phase) -> tuple[Constraint | None, Compiled]:
        key = (id(constraint), phase)
        if key not in self._compiled:
            whole = None if constraint is None else as_constraint(constraint)
            if self.reasoning and phase != "answer":
                if whole is None:
                    raise OptionError("reasoning needs a constraint for the answer. Try str.")
                whole = Reasoned(whole, self.reasoning, phase)
            if whole is None:
                compiled: Compiled = FreeText(self.vocabulary)
            else:
                compiled = registry.compile(whole, self.vocabulary, self.backend)
            if len(self._compiled) == 32:
                del self._compiled[next(iter(self._compiled))]
            self._compiled[key] = (whole, compiled, constraint)  # holding it keeps its id its own
        return self._compiled[key][:2]


@dataclasses.dataclass
class _Live:
    generator: Generator
    prompt: Any
    options: Options
    constraint: Any

    def __post_init__(self) -> None:
        if isinstance(self.prompt, Chat):  # its owner will add the next turn to it
            self.prompt = Chat(list(self.prompt.messages))

    def logprobs(self, output: Sequence[int]) -> NDArray[np.float32]:
        runtime = self.generator.model.runtime
        row: NDArray[np.float32] = runtime.logprobs(
            prepare(runtime, self.prompt, self.options.chat), [output]
        )[0]
        return row

    def resume(self, output: Sequence[int], **options: Any) -> Output:
        settings = Options.read(**dataclasses.asdict(self.options) | options)
        return self.generator.run(
            self.generator.row(self.prompt, settings, self.constraint, output)
        )


def _random(seed: int | None, prompt: Prompt, repeats: Counter[int] | None) -> np.random.Generator:
    """A row's draws depend on the seed, its prompt, and how often that prompt came before it."""
    if seed is None:
        return np.random.default_rng()
    digest = hashlib.blake2b(prompt.text.encode(), digest_size=8).digest()
    key, repeats = int.from_bytes(digest) ^ prompt.key, Counter() if repeats is None else repeats
    repeats[key] += 1
    return np.random.default_rng([seed, key, repeats[key]])


@lru_cache(maxsize=2)
def _naming(vocabulary: Vocabulary, markers: tuple[str | None, ...]) -> Vocabulary:
    """The vocabulary in which a special token whose name is a marker spells that name."""
    named = {token: name for token, name in vocabulary.names.items() if name in markers}
    if not named:
        return vocabulary
    tokens = [named[i].encode() if i in named else t for i, t in enumerate(vocabulary.tokens)]
    others = {token: name for token, name in vocabulary.names.items() if token not in named}
    return Vocabulary(
        tokens, vocabulary.end_ids, drops_first_space=vocabulary.drops_first_space, names=others
    )
