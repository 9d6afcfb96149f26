"""The solved examples of a few-shot prompt.

Every question, or every question of a subset, gets the same shots, so that a server can use its prefix cache.
"""

from bisect import insort
from collections import defaultdict
from itertools import count, islice
from operator import itemgetter

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data import fields, prompts, sources
from evalmake.data.draws import stable_hash
from evalmake.data.prompts import Question, Shot
from evalmake.data.row_pass import map_rows, subset_of
from evalmake.data.sources import File
from evalmake.data.values import Row, column_name
from evalmake.errors import UserError

ShotPools = dict[str, list[Shot]]
"""The shots of each subset. Without `by_subset` there is one pool, under the empty name."""

_SPARE_SHOTS = 8
"""This many more are drawn than are shown, to replace a shot that is the question itself."""


def draw_shots(task: Task) -> ShotPools:
    settings = task.examples
    columns = fields.question_columns(replace(task, prompt=task._shots_prompt or task.prompt))
    pool_size = settings.count + _SPARE_SHOTS
    positions = count()
    pools: dict[str, list[tuple[int, Shot]]] = defaultdict(list)

    def consider(file: File, row: Row) -> None:
        """Keep the row if it is among those of the lowest rank so far."""
        pool = pools[subset_of(task, file, row) if settings.by_subset else ""]
        if settings.pick == "first":
            rank = next(positions)
        else:
            rank = stable_hash(task.seed, "shots", *_identity(task, row, columns))
        if len(pool) >= pool_size and rank >= pool[-1][0]:
            return
        image_folder = file.path.parent if task.path or settings.path else None
        question = prompts.read_question(task, row, image_folder)
        # With `pick: first` a duplicate is kept, because MMLU's published prompts repeat a shot.
        if settings.pick != "first" and any(shot.question.same_as(question) for _, shot in pool):
            return
        insort(pool, (rank, Shot(question, prompts.shown_answer(task, question, row))), key=itemgetter(0))
        del pool[pool_size:]

    for _ in map_rows(task, sources.shot_files(task), consider):
        pass
    return {subset: [shot for _, shot in pool] for subset, pool in pools.items()}


def _identity(task: Task, row: Row, columns: list[str]) -> list[object]:
    """The row's id, or else its question. With its position, deleting one row would change every prompt's shots."""
    row_id = fields.row_id(task, row)
    if row_id is not None:
        return [row_id]
    if "row" in columns:
        return [row]
    return [row.get(column_name(name, row) or "") for name in columns]


def shots_for(task: Task, question: Question, pools: ShotPools, subset: str) -> list[Shot]:
    """The first shots of the pool that do not reveal this question's answer."""
    settings = task.examples
    pool = pools.get(subset if settings.by_subset else "", [])
    shots = list(islice((shot for shot in pool if not shot.question.same_as(question)), settings.count))
    # A file of just enough shots may repeat one of the questions, which then goes without that shot.
    has_own_source = settings.path or settings.files or settings.split
    available = len(pool) if has_own_source else len(shots)
    if available < settings.count:
        among = f" of the subset '{subset}'" if settings.by_subset else ""
        raise UserError(f"{settings.count} shots are asked for, but there are {len(shots)} other questions{among}.")
    return shots
