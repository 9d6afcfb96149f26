"""Has lm-eval build the requests of every document, and writes them as samples.

Shots come from one running generator, and some tasks use the global `random`. So a prompt depends on all documents
before it. Everything is built, and `limit` selects afterwards.
"""

import inspect
import os
import pickle
import random
import zlib
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from evalmake.data.downloads import is_open_on_hub
from evalmake.data.values import strings_in
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.lmeval.records import DOCUMENTS_FILE, SAMPLES_FILE, Aggregate, Build, Form, Source, Subtask, label_of
from evalmake.lmeval.worker.aggregations import declared_metrics
from evalmake.lmeval.worker.loading import FEWSHOT_SEED, load_tasks
from evalmake.lmeval.worker.own_files import own_files_read
from evalmake.records import Message, Prompt, RowHashes, Sample, letter
from evalmake.usercode import hash_files, is_variable


class _Conversation(str):
    """Stands in for the text that a chat template would make. The template is applied later, by the model."""

    messages: list[Message]


def _keep_messages(messages: list[Message], add_generation_prompt: bool = True) -> _Conversation:
    conversation = _Conversation("\n\n".join(message["content"] for message in messages))
    conversation.messages = messages
    return conversation


def build_requests(source: Source, forms: list[Form], folder: str) -> Build:
    """Write the samples and the documents into the folder."""
    loaded = load_tasks(source)
    tasks: dict[str, Any] = loaded["tasks"]
    prompts = _build_prompts(tasks, forms, source.settings.fewshot_as_multiturn)
    documents = {name: _instances_by_document(task) for name, task in tasks.items()}
    with Path(folder, SAMPLES_FILE).open("wb") as file:
        for name, task in tasks.items():
            for number, instances in documents[name].items():
                subset = name if len(tasks) > 1 else ""
                file.write(msgspec.json.encode(_sample(task, instances, subset, prompts[name, number])) + b"\n")
    _save_documents(documents, Path(folder, DOCUMENTS_FILE))

    subtasks = {name: Subtask(len(documents[name]), declared_metrics(task)) for name, task in tasks.items()}
    generation = [prompt.params for each in prompts.values() for prompt in each[forms[0]] if prompt.params]
    return Build(
        source=source,
        subtasks=subtasks,
        aggregates=_aggregates(loaded, subtasks),
        version=version("lm_eval"),
        scoring_version=_scoring_version(tasks),
        request_types=sorted({instance.request_type for task in tasks.values() for instance in task.instances}),
        shared_params=_shared(generation),
        data_patterns=sorted({pattern for task in tasks.values() for pattern in _data_patterns(task)}),
        private=any(map(_may_be_gated, {task.DATASET_PATH for task in tasks.values()})),
        files_read=hash_files(
            {path: state for path, state in own_files_read().items() if os.path.isfile(path) or is_variable(path)}
        ),
    )


def _build_prompts(
    tasks: dict[str, Any], forms: list[Form], multiturn: bool
) -> dict[tuple[str, int], dict[str, list[Prompt]]]:
    """By task and document, its prompts in each form. Each form is built from the same state of the generators."""
    import numpy as np

    python_state = random.getstate()
    numpy_state = np.random.get_state()
    prompts: dict[tuple[str, int], dict[str, list[Prompt]]] = defaultdict(dict)
    for form in forms:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        is_chat = form == "chat"
        for name, task in tasks.items():
            task.set_fewshot_seed(seed=FEWSHOT_SEED)
            task.build_all_requests(
                apply_chat_template=is_chat,
                fewshot_as_multiturn=is_chat and multiturn,
                chat_template=_keep_messages if is_chat else None,
            )
            for number, instances in _instances_by_document(task).items():
                prompts[name, number][form] = _prompts(instances)
    return prompts


def _instances_by_document(task: Any) -> dict[int, list[Any]]:
    """An instance is lm-eval's word for one request."""
    documents = defaultdict(list)
    for instance in task.instances:
        documents[instance.doc_id].append(instance)
    return documents


def _prompts(instances: list[Any]) -> list[Prompt]:
    """One document's requests. Choices that follow the same context share a prompt."""
    prompts: list[Prompt] = []
    for instance in instances:
        if instance.request_type == "loglikelihood_rolling":
            prompts.append(Prompt(continuations=[instance.args[0]], rolling=True))
            continue
        context, argument = instance.args
        messages = _messages(context)
        if instance.request_type == "generate_until":
            prompts.append(Prompt(messages=messages, params=request_params(argument), replies=instance.repeats or 1))
        elif not isinstance(argument, str):
            raise UserError(f"{instance.task_name}: the target of document {instance.doc_id} is not text.")
        elif prompts and prompts[-1].continuations and prompts[-1].messages == messages:
            prompts[-1].continuations.append(argument)
        else:
            prompts.append(Prompt(messages=messages, continuations=[argument]))
    return prompts


def _messages(context: str) -> list[Message]:
    if isinstance(context, _Conversation):
        return context.messages
    return [{"role": "user", "content": context}] if context else []


def request_params(generation_kwargs: dict[str, Any]) -> dict[str, Any]:
    """lm-eval's settings for generation, with its defaults, under the names that servers use."""
    from lm_eval.models.utils import normalize_gen_kwargs

    params = dict(normalize_gen_kwargs(generation_kwargs))
    params["max_tokens"] = params.pop("max_gen_toks")
    if params.pop("do_sample"):
        params.setdefault("temperature", 1)
    if params.get("temperature") == 0:
        del params["temperature"]  # It is our default too, and a default is dropped for a model that refuses it.
    params.pop("num_beams", None)  # Tasks with more than one beam are refused.
    if stop := [text for text in params.pop("until") if text]:
        params["stop"] = stop
    return params


def _shared(all_params: list[dict[str, Any]]) -> dict[str, Any]:
    first = all_params[0] if all_params else {}
    return {key: value for key, value in first.items() if all(params.get(key) == value for params in all_params)}


def _sample(task: Any, instances: list[Any], subset: str, prompts: dict[str, list[Prompt]]) -> Sample:
    document = instances[0].doc
    number = instances[0].doc_id
    shown = next(iter(prompts.values()))
    continuations = [text for prompt in shown for text in prompt.continuations]
    is_rolling = shown[0].rolling
    target = "" if is_rolling else _target(task, document)
    row_hash = zlib.crc32(msgspec.json.encode((subset, document), enc_hook=_type_name, order="sorted"))
    return Sample(
        id=f"{subset}/{number}" if subset else number,
        messages=[{"role": "user", "content": continuations[0]}] if is_rolling else shown[0].messages,
        target=target,
        choices=[] if is_rolling else continuations,
        subset=subset,
        hashes=RowHashes(row_hash, zlib.crc32(msgspec.json.encode(target)), {"document": row_hash}),
        prompts=prompts,
    )


def _type_name(value: object) -> str:
    """Used in place of a value that JSON cannot hold. Its `repr` may hold an address, which differs from run to run."""
    return type(value).__name__


def _target(task: Any, document: Any) -> str | list[str]:
    """The right answer as the report shows it: for a choice, its letter. No score is made from it."""
    target = task.doc_to_text(document) if getattr(task, "multiple_input", 0) else task.doc_to_target(document)
    choices = [] if task.get_config("doc_to_choice") is None else task.doc_to_choice(document)

    def text(value: object) -> str:
        index = choices.index(value) if isinstance(value, str) and value in choices else value
        if not isinstance(index, int) or not 0 <= index < len(choices):
            return str(value)
        return letter(index) if task.OUTPUT_TYPE == "multiple_choice" else str(choices[index])

    return list(map(text, target)) if isinstance(target, list) else text(target)


def _save_documents(documents: dict[str, dict[int, list[Any]]], path: Path) -> None:
    """Replies are scored against the very documents that their prompts came from, even if a task shuffles anew."""
    saved = {
        name: {
            number: (instances[0].doc, [(each.request_type, each.idx, each.repeats or 1) for each in instances])
            for number, instances in by_number.items()
        }
        for name, by_number in documents.items()
    }
    with path.open("wb") as file:
        pickler = pickle.Pickler(file)
        pickler.fast = True  # Equal documents then give equal bytes, however their parts are shared in memory.
        pickler.dump(saved)


def _scoring_version(tasks: dict[str, Any]) -> str:
    def source(function: Any) -> str:
        return inspect.getsource(function) if inspect.isfunction(function) else _type_name(function)

    keys = ("filter_list", "metric_list", "process_results")
    settings = [[task.get_config(key) for key in keys] for task in tasks.values()]
    return digest(sorted({digest(msgspec.to_builtins(each, enc_hook=source, str_keys=True)) for each in settings}))


def _aggregates(loaded: dict[str, Any], subtasks: dict[str, Subtask]) -> list[Aggregate]:
    groups = list(loaded["groups"].values())
    roots = groups[:1] or list(loaded["tasks"].values())  # The outermost group is listed first.
    found: dict[str, Aggregate] = {}
    for root in roots:
        for aggregate in _aggregates_under(root, subtasks, is_headline=True):
            if aggregate.is_headline or aggregate.name not in found:
                found[aggregate.name] = aggregate
    return list(found.values())


def _aggregates_under(node: Any, subtasks: dict[str, Subtask], is_headline: bool) -> Iterator[Aggregate]:
    from lm_eval.api.group import Group

    if not isinstance(node, Group):
        yield Aggregate(node.task_name, [node.task_name], None, is_headline)
        return
    members = list(dict.fromkeys(task.task_name for task in node.get_all_tasks()))
    labels = dict.fromkeys(label for name in members for label in subtasks[name].metrics)
    weighted: dict[str, bool] = {}
    for config in node.aggregate_metric_list or []:
        if config.filter_list is None:
            wanted = [label for label in labels if label.partition(",")[0] == config.metric]
        else:
            wanted = [label_of(config.metric, name) for name in config.filter_list]
        weighted |= {label: bool(config.weight_by_size) for label in wanted if label in labels}
    if weighted:
        yield Aggregate(node.name, members, weighted, is_headline)
    for child in node:
        yield from _aggregates_under(child, subtasks, is_headline and not weighted)


def _data_patterns(task: Any) -> Iterator[str]:
    """The `datasets` library may read from its own cache, so the audit hook does not see these files."""
    arguments = task.get_config("dataset_kwargs") or {}
    # A folder that has the name of a hub dataset is loaded in its place.
    root = task.DATASET_PATH if task.DATASET_PATH and os.path.isdir(task.DATASET_PATH) else ""
    folder = os.path.join(root, arguments.get("data_dir") or "")
    files = [file for file in strings_in(arguments.get("data_files")) if "://" not in file]
    for file in files:
        yield os.path.abspath(os.path.join(folder, file))
    if not files and (folder or task.DATASET_PATH):
        yield os.path.abspath(os.path.join(folder or task.DATASET_PATH, "**"))


def _may_be_gated(path: str | None) -> bool:
    """`path` is a hub dataset, a local folder, or the name of a file format such as `json`."""
    from datasets import config
    from datasets.packaged_modules import _PACKAGED_DATASETS_MODULES

    if path is None or path in _PACKAGED_DATASETS_MODULES or os.path.exists(path):
        return False
    return bool(config.HF_HUB_OFFLINE) or not is_open_on_hub(path)
