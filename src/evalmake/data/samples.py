"""A task's samples: its rows, within `limit`, rendered as the messages that are sent to a model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import count, islice

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import TargetForm, Task
from evalmake.data import fields, prompts, sources
from evalmake.data.choices import TargetFormDetector
from evalmake.data.draws import Draw, first_of_each_subset, stratified_sample
from evalmake.data.hashes import row_hasher
from evalmake.data.images import images_version
from evalmake.data.row_pass import map_rows, subset_of
from evalmake.data.shots import draw_shots, shots_for
from evalmake.data.sources import File
from evalmake.data.templates import render
from evalmake.data.values import Row, as_list, to_json_types
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.records import Sample, letter

_MAX_CLUSTER_NAME = 64


def fingerprint(task: Task) -> str:
    """A hash of the data, the user's functions, and the files that those read."""
    functions = [usercode.version(function) for function in [task.read, task.row, *task.functions] if function]
    data = digest(sources.versions(task), functions)
    if files_read := sources.hashes_of_files_read(task, data):
        data = digest(data, files_read)
    if task.images:
        data = digest(data, images_version(digest(data, task.asked()), render_samples(task)))
    return data


def render_samples(
    task: Task, with_rows: bool = False, check: Callable[[Sample], None] | None = None, models_read_rows: bool = False
) -> Generator[Sample, None, int]:
    """The samples in the dataset's order. Returns how many rows there were before `limit`.

    `check` may refuse a sample with a UserError, which is then listed with the other bad rows. If
    `models_read_rows`, the prompt needs no column.
    """
    files = sources.files(task)
    if not (models_read_rows or task.environment or fields.request_columns(task)):
        _check_single_row(task, files)
    if task.choices and task.target and not task.target_is:
        task = replace(task, target_is=_detect_target_form(task))
    renderer = _Renderer(task, files, with_rows)

    def checked_samples_of(file: File, row: Row) -> list[Sample]:
        samples = renderer.samples_of(file, row)
        if check:
            for sample in samples:
                check(sample)
        return samples

    for samples in map_rows(task, files, checked_samples_of, uses_all_columns=with_rows):
        yield from samples
    return len(renderer.ids)


def count_targets(task: Task) -> dict[str, int]:
    """How many rows have each target, whatever the `limit`. In a conversation, only the last turn's target counts."""

    def targets_of(file: File, row: Row) -> list[str]:
        found = as_list(fields.target(task, row))
        return found[-1:] if task.turns else found

    return dict(Counter(target for found in map_rows(task, sources.files(task), targets_of) for target in found))


class _Renderer:
    """Turns rows into samples. It must be given every row, in the dataset's order."""

    def __init__(self, task: Task, files: list[File], with_rows: bool) -> None:
        self.ids: set[str] = set()
        self._task = task
        self._with_rows = with_rows
        self._draw = _draw_within_limit(task, files, task.limit) if task.limit else None
        self._hashes = row_hasher(task, with_rows)
        self._shot_pools = draw_shots(task) if task.examples.count else None
        self._weighs_letters = task.weighs_letters()
        self._positions = count()

    def samples_of(self, file: File, row: Row) -> list[Sample]:
        """One sample for each rotation of the choices, or none if `limit` leaves the row out."""
        task = self._task
        position = next(self._positions)
        sample_id = self._unique_id(file, row, position)
        if self._draw and position not in self._draw.places:
            return []
        image_folder = file.path.parent if task.images and task.path else None
        question = prompts.read_question(task, row, image_folder)
        subset = subset_of(task, file, row)
        shots = [] if self._shot_pools is None else shots_for(task, question, self._shot_pools, subset)
        return [
            Sample(
                id=sample_id,
                messages=prompts.conversation(task, row, rotated, shots),
                target=rotated.target,
                choices=list(map(letter, range(len(rotated.choices)))) if self._weighs_letters else rotated.choices,
                ending=rotated.ending,
                turns=fields.texts(task.turns, row) if task.turns else [],
                tools=fields.tools(task.tools, row) if task.tools else [],
                stop=prompts.default_stop(task, shots),
                brief=render(task.user.brief, row) if task.user and task.user.brief else "",
                subset=subset,
                cluster=_cluster(task.cluster, row) if task.cluster else "",
                rotation=rotation,
                row=to_json_types(row) if self._with_rows else {},
                subset_size=self._draw.subset_sizes.get(subset, 0) if self._draw else 0,
                hashes=None if rotation else self._hashes(row, question),
            )
            for rotation, rotated in enumerate(prompts.rotations(task, question))
        ]

    def _unique_id(self, file: File, row: Row, position: int) -> str | int:
        sample_id = fields.row_id(self._task, row)
        if sample_id is None:
            sample_id = position
        as_text = str(sample_id)
        if as_text in self.ids:
            hint = ' To tell files apart, set `id: "{{ file }}/{{ id }}"`.' if file.name else ""
            raise UserError(f"the id '{as_text:.80}' is used twice.{hint}")
        self.ids.add(as_text)
        return sample_id


def _check_single_row(task: Task, files: list[File]) -> None:
    if len(list(islice(map_rows(task, files, lambda file, row: None), 2))) > 1:
        raise UserError(
            f"the prompt uses no column, so every row would be asked {task.prompt or task.messages!r:.80}. "
            "Write a column as {{ name }}, and put quotes around a prompt that holds a #. "
            "To ask one question many times, give one row and `repeats`."
        )


def _cluster(source: str, row: Row) -> str:
    """A long name, such as a whole passage, is hashed so that it is not stored again with each of its questions."""
    cluster = render(source, row).strip()
    return cluster if len(cluster) <= _MAX_CLUSTER_NAME else digest(cluster)


def _detect_target_form(task: Task) -> TargetForm:
    detector = TargetFormDetector()

    def add(file: File, row: Row) -> None:
        detector.add(as_list(fields.target(task, row)), fields.choices(task.choices or [], row))

    for _ in map_rows(task, sources.with_shot_files(task), add):
        # Without a limit, the remaining rows are checked against this form when their samples are made.
        if len(detector.forms) == 1 and not task.limit:
            break
    return detector.decide()


def _draw_within_limit(task: Task, files: list[File], limit: int) -> Draw:
    if task.pick == "first":
        return first_of_each_subset(map_rows(task, files, partial(subset_of, task)), limit)
    # Positions are counted within each file, so that a row added to one does not change the draw from the next.
    positions: dict[str, Iterator[int]] = defaultdict(count)

    def subset_and_identity(file: File, row: Row) -> tuple[str, object]:
        row_id = fields.row_id(task, row)
        position = f"{file.name.rpartition('/')[2]}:{next(positions[file.name])}"
        return subset_of(task, file, row), position if row_id is None else row_id

    return stratified_sample(map_rows(task, files, subset_and_identity), limit, task.seed, task.average == "macro")
