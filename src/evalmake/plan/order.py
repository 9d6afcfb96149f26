"""The seeded order in which a dataset with `until` is asked. All its models and variants share it."""

from array import array
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from evalmake.config.variants import split_dataset
from evalmake.data.draws import stable_hash
from evalmake.files import read_lines, write_json
from evalmake.models.base import LOGPROB_METHODS
from evalmake.plan.columns import column_taker
from evalmake.plan.plan import Plan
from evalmake.plan.samples import prepare
from evalmake.plan.until import Pair
from evalmake.records import Request, Sample

if TYPE_CHECKING:
    from evalmake.stats.intervals import Labels


class Order(Struct, frozen=True, kw_only=True):
    """Whole clusters in a uniformly random order. A sample has an index in the dataset, and a position here."""

    indexes: list[int]
    """For each position, the sample's index."""
    cluster_ends: list[int]
    """For each cluster, the position after its last sample."""
    earliest_stop: int
    """Samples to ask at least. An average that weighs the subsets needs a question from each."""
    subset_weights: dict[str, float]
    """The weight of one question of each subset in the average. The heaviest cluster weighs 1."""
    questions: int
    largest_cluster: int
    """Its number of questions."""


def read_order(plan: Plan, dataset: str) -> Order:
    return msgspec.json.decode(plan.folder.order(split_dataset(dataset)[0]).read_bytes(), type=Order)


def samples_at(path: Path, indexes: Iterable[int]) -> Generator[Sample]:
    """The samples at these places of a samples file."""
    decode = msgspec.json.Decoder(Sample).decode
    with path.open("rb") as file:
        offsets = array("q", accumulate(map(len, file), initial=0))
        for index in indexes:
            file.seek(offsets[index])
            yield decode(file.readline())


def write_order(plan: Plan, pairs: list[Pair]) -> None:
    """`pairs` are all the models and variants of one dataset."""
    import numpy as np

    from evalmake.stats.design import sampling_weights

    dataset = pairs[0][1]
    task = plan.config.datasets[dataset]
    ids, subset_names, is_question = [], [], []
    subset_sizes = {}
    for sample in read_lines(plan.results.samples(dataset), Sample):
        ids.append(sample.id)
        subset_names.append(sample.subset)
        is_question.append(sample.rotation == 0)
        subset_sizes[sample.subset] = sample.subset_size

    clusters = _clusters(plan, pairs)
    # Each cluster is placed by one hash. The lowest hash of its questions would put large clusters first.
    first_samples = np.unique(clusters, return_index=True)[1]
    hashes = np.array([stable_hash(task.seed, "until", ids[index]) for index in first_samples], np.uint64)
    places = np.argsort(np.argsort(hashes, kind="stable"))[clusters]
    indexes = np.argsort(places, kind="stable")

    subset_numbers = {name: number for number, name in enumerate(subset_sizes)}
    subsets = np.array([subset_numbers[name] for name in subset_names])
    question_subsets = subsets[is_question]
    sizes = np.array(list(subset_sizes.values()))
    if task.average == "macro":
        weights = 1 / np.bincount(question_subsets)[question_subsets]
    else:
        unreached = prepare(plan, dataset).rows - int(sizes.sum())
        drawn = sampling_weights(question_subsets, sizes, unreached)
        weights = np.ones(len(question_subsets)) if drawn is None else drawn
    weights = weights / np.bincount(places[is_question], weights).max()
    weight_of_subset = dict(zip(question_subsets.tolist(), weights.tolist(), strict=True))

    weighs_subsets = task.average == "macro" or sizes.all()
    first_positions = np.unique(subsets[indexes], return_index=True)[1]
    order = Order(
        indexes=indexes.tolist(),
        cluster_ends=np.cumsum(np.bincount(places)).tolist(),
        earliest_stop=int(first_positions.max()) + 1 if weighs_subsets else 0,
        subset_weights={name: weight_of_subset[number] for name, number in subset_numbers.items()},
        questions=sum(is_question),
        largest_cluster=max(Counter(places[is_question].tolist()).values()),
    )
    write_json(plan.folder.order(split_dataset(dataset)[0]), order)


def _clusters(plan: Plan, pairs: list[Pair]) -> "Labels":
    """Samples are together if they share a question, a `cluster`, or what any model is sent for them."""
    import numpy as np

    from evalmake.stats.design import merge_clusters
    from evalmake.stats.intervals import renumbered

    samples = read_lines(plan.results.samples(pairs[0][1]), Sample)
    clusters = np.array([hash((sample.cluster, "") if sample.cluster else ("", str(sample.id))) for sample in samples])
    distinct = {(dataset, *plan.config.models[model].columns()): (model, dataset) for model, dataset in pairs}
    for model, dataset in distinct.values():
        # An episode's first prompt says little: the rest comes from its row.
        if not plan.config.datasets[dataset].has_episodes():
            clusters = merge_clusters(clusters, np.array(list(_request_hashes(plan, model, dataset))))
    return renumbered(clusters)


def _request_hashes(plan: Plan, model: str, dataset: str) -> Iterator[int]:
    task = plan.config.datasets[dataset]
    take_columns = column_taker(plan.config.models[model], task)
    for sample in read_lines(plan.results.samples(dataset), Sample):
        sent: list[object] = [sample.messages, sample.tools, sample.turns]
        if task.method in LOGPROB_METHODS:
            sent += [sample.choices or sample.target, sample.ending]
        if take_columns:
            sent.append(take_columns(Request(), sample.row))
        yield hash(msgspec.json.encode(sent))
