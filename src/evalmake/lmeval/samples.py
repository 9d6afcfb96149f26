"""The samples of a build that lie within the dataset's `limit`."""

from collections.abc import Callable, Generator

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.draws import Draw, first_of_each_subset, stratified_sample
from evalmake.files import read_lines
from evalmake.lmeval.records import SAMPLES_FILE, Build
from evalmake.records import Sample


def selected_samples(task: Task, built: Build, check: Callable[[Sample], None]) -> Generator[Sample, None, int]:
    """Returns how many documents there were before `limit`. `check` may refuse a sample with a UserError."""
    rows = [(name, number) for name, subtask in built.subtasks.items() for number in range(subtask.size)]
    if not task.limit:
        draw = Draw(set(range(len(rows))), {})
    elif task.pick == "first":
        draw = first_of_each_subset((name for name, _ in rows), task.limit)
    else:
        draw = stratified_sample(rows, task.limit, task.seed, task.average == "macro")
    for place, sample in enumerate(read_lines(built.path(SAMPLES_FILE), Sample)):
        if place in draw.places:
            check(sample)
            yield replace(sample, subset_size=draw.subset_sizes.get(sample.subset, 0))
    return len(rows)
