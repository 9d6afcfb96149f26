"""IFEval (Zhou et al. 2023) and IFBench (Pyatkin et al. 2025)."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar

import msgspec

from evalmake.errors import UserError, suggest
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer
from evalmake.scoring.extract.structure import without_tokens
from evalmake.scoring.ifeval import checks, ifbench

CHECKS = checks.CHECKS | ifbench.CHECKS


class Ifeval(Scorer, frozen=True, kw_only=True):
    """The reply follows the instructions in the columns `instruction_id_list` and `kwargs`. It needs no target.
    Its metrics are `prompt_strict`, `instruction_strict`, `prompt_loose` and `instruction_loose`."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    def metrics(self) -> list[MetricSpec]:
        names = ["prompt_strict", "instruction_strict", "prompt_loose", "instruction_loose"]
        return [MetricSpec(name, PROPORTION, corpus=name.startswith("instruction")) for name in names]

    def check(self, sample: Sample) -> None:
        _instructions(sample.row)
        for name in ifbench.PACKAGES.keys() & sample.row["instruction_id_list"]:
            if not find_spec(ifbench.PACKAGES[name]):
                raise UserError(f"the instruction '{name}' needs evalmake's `ifbench` extra. Install it.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = without_tokens(prediction.response or "")
        instructions = _instructions(sample.row)
        strict = [bool(reply.strip()) and follows(reply) for follows in instructions]
        variants = [] if all(strict) else _variants(reply)
        loose = [done or any(map(follows, variants)) for done, follows in zip(strict, instructions, strict=True)]
        scores: dict[str, float] = {}
        counts: dict[str, list[float]] = {}
        for name, followed in ("strict", strict), ("loose", loose):
            scores[f"prompt_{name}"] = float(all(followed))
            scores[f"instruction_{name}"] = sum(followed) / len(followed)
            counts[f"instruction_{name}"] = [sum(followed), len(followed)]
        missed = [name for name, done in zip(sample.row["instruction_id_list"], strict, strict=True) if not done]
        answer = f"missed {', '.join(missed)}" if missed else "followed all"
        return Score(answer=answer if reply.strip() else None, scores=scores, counts=counts)


def _variants(reply: str) -> list[str]:
    """The loose metrics also try the reply without its asterisks, its first line and its last line."""
    lines = reply.split("\n")
    cuts = [reply, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    return [text for text in {*cuts, *(cut.replace("*", "") for cut in cuts)} - {reply} if text.strip()]


def _instructions(row: dict[str, Any]) -> list[Callable[[str], bool]]:
    names, arguments = row.get("instruction_id_list"), row.get("kwargs")
    if not (isinstance(names, list) and isinstance(arguments, list) and len(names) == len(arguments) > 0):
        raise UserError("`ifeval` needs the columns `instruction_id_list` and `kwargs`, two lists of one length.")
    return [_instruction(str(name), given or {}) for name, given in zip(names, arguments, strict=True)]


def _instruction(name: str, given: dict[str, Any]) -> Callable[[str], bool]:
    if not (check := CHECKS.get(name)):
        raise UserError(f"the instruction '{name}' is not known. {suggest(name, CHECKS)}")
    arguments = {}
    for key, kind in check.__annotations__.items():
        if key not in ("reply", "return"):
            try:
                arguments[key] = msgspec.convert(given.get(key), kind, strict=False)
            except (msgspec.ValidationError, AttributeError) as error:
                raise UserError(f"the instruction '{name}' needs `{key}` in its kwargs: {error}.") from None
    if "language" in arguments and arguments["language"] not in checks.identifier().labels:
        raise UserError(f"the language '{given['language']}' cannot be detected. Give a two-letter ISO 639-1 code.")
    return partial(check, **arguments)


SCORER = Ifeval
