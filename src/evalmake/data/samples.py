"""A task's samples. Rows are streamed: what needs the whole dataset takes a pass of its own over the files."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import count, islice
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import TargetForm, Task
from evalmake.data import fields, prompts, sources
from evalmake.data.bad_rows import gathering
from evalmake.data.choices import Readings
from evalmake.data.draws import Draw, first_of_each_subset, stable_hash, stratified_sample
from evalmake.data.functions import RowFunctions
from evalmake.data.hashes import row_hasher
from evalmake.data.images import images_version
from evalmake.data.prompts import Question, Shot
from evalmake.data.sources import File
from evalmake.data.templates import render
from evalmake.data.values import Row, column_name, to_json_types
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.records import Sample, letter

T = TypeVar("T")

_SPARE_SHOTS = 8
"""Drawn beyond those that are shown, to stand in for a shot that is the question itself."""


def fingerprint(task: Task) -> str:
    """A hash of the data and of the user's functions and the files that they read, which changes when they do."""
    functions = [usercode.version(function) for function in [task.read, task.row, *task.functions] if function]
    data = digest(sources.versions(task), functions)
    if files_read := sources.hashes_of_files_read(task, data):
        data = digest(data, files_read)
    return digest(data, images_version(digest(data, task.asked()), render_samples(task))) if task.images else data


def render_samples(
    task: Task, with_rows: bool = False, check: Callable[[Sample], None] | None = None
) -> Generator[Sample, None, int]:
    """The samples in the dataset's order. Returns how many rows there were before `limit`.

    `check` may refuse a sample with a UserError, which is then listed with the other bad rows.
    """
    files = sources.files(task)
    if not fields.asks_about_row(task):
        _check_single_row(task, files)
    if task.choices and task.target and not task.target_is:
        task = replace(task, target_is=_target_form(task))
    drawn = _within_limit(task, files, task.limit) if task.limit else None
    hashes = row_hasher(task, with_rows)
    pools = _draw_shots(task) if task.examples.count else None
    places, ids = count(), set()

    def samples_of(file: File, row: Row) -> list[Sample]:
        place, own = next(places), fields.row_id(task, row)
        name = place if own is None else own
        if (spelt := str(name)) in ids:
            hint = ' To tell files apart, set `id: "{{ file }}/{{ id }}"`.' if file.name else ""
            raise UserError(f"the id '{spelt:.80}' is used twice.{hint}")
        ids.add(spelt)
        if drawn and place not in drawn.places:
            return []
        question, subset = prompts.read_question(task, row, _folder(task, file)), _subset(task, file, row)
        shots = [] if pools is None else _shots_for(task, question, pools, subset)
        return [
            Sample(
                id=name,
                messages=prompts.conversation(task, row, turned, shots),
                target=turned.target,
                choices=list(map(letter, range(len(turned.choices)))) if letters else turned.choices,
                ending=turned.ending,
                turns=fields.texts(task.turns, row) if task.turns else [],
                tools=fields.tools(task.tools, row) if task.tools else [],
                stop=prompts.next_question(task, shots),
                subset=subset,
                cluster=_cluster(task.cluster, row) if task.cluster else "",
                rotation=rotation,
                row=to_json_types(row) if with_rows else {},
                subset_size=drawn.subset_sizes.get(subset, 0) if drawn else 0,
                hashes=None if rotation else hashes(row, question),
            )
            for rotation, turned in enumerate(prompts.rotations(task, question))
        ]

    def checked_samples_of(file: File, row: Row) -> list[Sample]:
        samples = samples_of(file, row)
        if check:
            for sample in samples:
                check(sample)
        return samples

    letters = prompts.weighs_letters(task)
    for samples in _each_row(task, files, checked_samples_of, with_rows):
        yield from samples
    return len(ids)


def _check_single_row(task: Task, files: list[File]) -> None:
    if len(list(islice(_each_row(task, files, lambda file, row: None), 2))) > 1:
        raise UserError(
            f"the prompt uses no column, so every row would be asked {task.prompt or task.messages!r:.80}. "
            "Write a column as {{ name }}, and put quotes around a prompt that holds a #. "
            "To ask one question many times, give one row and `repeats`."
        )


def _each_row(task: Task, files: list[File], work: Callable[[File, Row], T], whole: bool = False) -> Iterator[T]:
    """One pass over the rows, after which all bad rows are reported at once, each with its file and number."""
    wanted = fields.all_columns(task)
    with RowFunctions(task.function_timeout) as functions, gathering() as bad_rows:
        for file in files:
            checked = False
            for number, row in sources.rows_of(task, file, wanted, functions, whole):
                if not checked:
                    fields.check_braces(task, row)
                    checked = True
                try:
                    result = work(file, row)
                except UserError as error:
                    bad_rows.add(file.label, number, str(error))
                except RecursionError:
                    bad_rows.add(file.label, number, "a value is nested too deep.")
                else:
                    yield result
            if not checked and not task.row:
                raise UserError(f"{file.label}: there are no rows.")


def _folder(task: Task, file: File) -> Path | None:
    return file.path.parent if task.images and task.path else None


def _subset(task: Task, file: File, row: Row) -> str:
    if task.subset is None:
        return file.name
    if not (subset := render(task.subset, row).strip()) and task.subset:
        raise UserError("the subset is empty.")
    return subset


def _cluster(source: str, row: Row) -> str:
    """A whole passage may name the cluster, and need not be written again for each of its questions."""
    cluster = render(source, row).strip()
    return cluster if len(cluster) <= 64 else digest(cluster)


def _target_form(task: Task) -> TargetForm:
    readings = Readings()

    def see(file: File, row: Row) -> None:
        readings.see(prompts.listed(fields.target(task, row)), fields.choices(task.choices or [], row))

    for _ in _each_row(task, sources.with_shot_files(task), see):
        # Without a limit, every row is checked against the one form left when its sample is made.
        if len(readings.forms) == 1 and not task.limit:
            break
    return readings.decide()


def _within_limit(task: Task, files: list[File], limit: int) -> Draw:
    if task.pick == "first":
        return first_of_each_subset(_each_row(task, files, partial(_subset, task)), limit)
    # Counted within a file, so that a row added to one does not change the draw from the next.
    places: dict[str, Iterator[int]] = defaultdict(count)

    def describe(file: File, row: Row) -> tuple[str, object]:
        own = fields.row_id(task, row)
        place = f"{file.name.rpartition('/')[2]}:{next(places[file.name])}"
        return _subset(task, file, row), place if own is None else own

    return stratified_sample(_each_row(task, files, describe), limit, task.seed, macro=task.average == "macro")


def _draw_shots(task: Task) -> dict[str, list[Shot]]:
    """The same shots serve every question, or every one of a subset, so that a server or model can reuse the prefix."""
    shots, columns, places = task.examples, fields.question_columns(task), count()
    pools: dict[str, list[tuple[int, Shot]]] = defaultdict(list)
    size = shots.count + _SPARE_SHOTS

    def draw(file: File, row: Row) -> None:
        pool = pools[_subset(task, file, row) if shots.by_subset else ""]
        rank = next(places) if shots.pick == "first" else stable_hash(task.seed, "shots", *identity(row))
        if len(pool) < size or rank < pool[-1][0]:
            question = prompts.read_question(task, row, file.path.parent if task.path or shots.path else None)
            # The first rows stand as they are: MMLU's published prompts repeat a shot.
            if shots.pick == "first" or not any(shot.question.same_as(question) for _, shot in pool):
                insort(pool, (rank, Shot(question, prompts.shown_answer(task, question, row))), key=itemgetter(0))
                del pool[size:]

    def identity(row: Row) -> list[object]:
        """Never the row's place, or deleting one row would change the shots of all."""
        if (own := fields.row_id(task, row)) is not None:
            return [own]
        return [row] if "row" in columns else [row.get(column_name(name, row) or "") for name in columns]

    for _ in _each_row(task, sources.shot_files(task), draw):
        pass
    return {subset: [shot for _, shot in pool] for subset, pool in pools.items()}


def _shots_for(task: Task, question: Question, pools: dict[str, list[Shot]], subset: str) -> list[Shot]:
    wanted = task.examples
    pool = pools.get(subset if wanted.by_subset else "", [])
    shots = list(islice((shot for shot in pool if not shot.question.same_as(question)), wanted.count))
    # A file of just enough shots may repeat one of the questions, which then goes without that shot.
    if len(pool if wanted.path or wanted.files or wanted.split else shots) < wanted.count:
        among = f" of the subset '{subset}'" * wanted.by_subset
        raise UserError(f"{wanted.count} shots are asked for, but there are {len(shots)} other questions{among}.")
    return shots
