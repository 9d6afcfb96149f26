"""Has lm-eval filter and score a model's replies, as its `evaluate` does."""

import math
import pickle
from collections import defaultdict
from typing import Any

from evalmake.lmeval.formulas import from_sums
from evalmake.lmeval.records import DOCUMENTS_FILE, Build, DocumentScore, Replies, SubtaskScores, label_of
from evalmake.lmeval.worker import aggregations
from evalmake.lmeval.worker.loading import load_tasks
from evalmake.lmeval.worker.own_files import own_files_read
from evalmake.usercode import hash_files

Items = dict[int, Any]
"""What `process_results` gave for one metric, by the document's number."""


def score_replies(
    build: Build, replies: dict[tuple[str, int], list[Replies]]
) -> tuple[dict[tuple[str, int], SubtaskScores], dict[str, str]]:
    """The scores, and the hash of each of the user's files that only scoring read. The build covers the other files.

    The replies and the scores are keyed by task and repeat. A filter gets all replies of one key at once.
    """
    tasks = load_tasks(build.source)["tasks"]
    documents = pickle.loads(build.path(DOCUMENTS_FILE).read_bytes())
    read_by_loading = own_files_read()
    scores = {key: _score_task(tasks[key[0]], documents[key[0]], each) for key, each in replies.items()}
    read = {path: state for path, state in own_files_read().items() if path not in read_by_loading}
    return scores, hash_files(read)


def _score_task(task: Any, documents: dict[int, Any], replies: list[Replies]) -> SubtaskScores:
    answered = {each.document: _answered_instances(task, each, *documents[each.document]) for each in replies}
    task._instances = [instance for instances in answered.values() for instance in instances]
    task.apply_filters()

    items: dict[tuple[str, str], Items] = defaultdict(dict)
    for filter_name in task.instances[0].filtered_resps:
        for number, instances in answered.items():
            results = [instance.filtered_resps[filter_name] for instance in instances]
            for metric, item in task.process_results(instances[0].doc, results).items():
                items[metric, filter_name][number] = item

    unscored = {number: DocumentScore(_answers(instances), {}, {}) for number, instances in answered.items()}
    scores = SubtaskScores({}, unscored, {})
    for (metric, filter_name), its_items in items.items():
        if metric != "bypass":
            _add_metric(scores, task, metric, label_of(metric, filter_name), its_items)
    return scores


def _answered_instances(task: Any, replies: Replies, document: Any, requests: list[tuple[str, int, int]]) -> list[Any]:
    """lm-eval's requests for one document, each holding what the model gave."""
    from lm_eval.api.instance import Instance

    texts = iter(replies.texts)
    likelihoods = zip(replies.loglikelihoods, replies.greedy, strict=True)
    instances = []
    for request_type, index, repeats in requests:
        instance = Instance(request_type, document, (), index, (task.task_name, replies.document, repeats))
        if request_type == "generate_until":
            instance.resps = [next(texts) for _ in range(repeats)]
        elif request_type == "loglikelihood":
            instance.resps = [next(likelihoods)] * repeats
        else:
            instance.resps = [next(likelihoods)[0]] * repeats
        instances.append(instance)
    return sorted(instances, key=lambda instance: instance.idx)


def _answers(instances: list[Any]) -> dict[str, str]:
    if instances[0].request_type != "generate_until":
        return {}
    return {filter_name: str(answer) for filter_name, answer in instances[0].filtered_resps.items()}


def _add_metric(scores: SubtaskScores, task: Any, metric: str, label: str, items: Items) -> None:
    info = aggregations.metric_info(task, metric)
    function = aggregations.aggregation_of(task, metric)
    scores.metrics[label] = info
    if info.aggregation == "mean":
        for number, item in items.items():
            scores.documents[number].values[label] = aggregations.document_value(function, item)
    elif aggregations.has_counts(info.aggregation, list(items.values())):
        for number, item in items.items():
            counts = aggregations.document_counts(info.aggregation, item)
            scores.documents[number].counts[label] = counts
            scores.documents[number].values[label] = from_sums(info.aggregation, counts)
    else:
        scores.custom[label] = _number(function(list(items.values())))


def _number(value: Any) -> float:
    """Some aggregations return a table or a text, which has no place in a summary."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
