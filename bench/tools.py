"""How each tool is configured and started for a workload, and where it leaves its scores.

Every peer gets the fastest set-up that was found for an API model, the same concurrency, and
enough retries to finish. Resuming is switched on wherever the tool has it. LightEval is absent
because it downloads files as it starts, so it cannot run offline.
"""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass(frozen=True)
class Job:
    folder: Path  # the tool's working folder
    files: dict[str, Path]
    url: str
    workers: int
    rpm: float | None


@dataclass(frozen=True)
class Tool:
    packages: list[str]
    command: Callable[[Job], list[str]]
    scores: Callable[[Path], list[float]]  # accuracy of each dataset, from 0 to 1


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def newest(folder: Path, pattern: str) -> Path:
    return max(folder.glob(pattern), key=lambda path: path.stat().st_mtime)


def listed_scores(folder: Path) -> list[float]:
    return json.loads((folder / "scores.json").read_text())


APPLICATION = """
def answer(prompt):
    a, b = prompt.rpartition("What is ")[2].rstrip("?").split(" + ")
    total = int(a) + int(b)
    return f"The answer is {total + (total % 4 == 0)}."
"""


def evalmake(job: Job) -> list[str]:
    return evalmake_with(job, {"base_url": job.url, "model": "sim", "max_workers": job.workers, "rpm": job.rpm})


def evalmake_function(job: Job) -> list[str]:
    """A `python:` model that gives the provider's answers at once. The provider is not asked."""
    (job.folder / "app.py").write_text(APPLICATION)
    return evalmake_with(job, {"python": "app.py:answer"})


def evalmake_with(job: Job, model: dict[str, object]) -> list[str]:
    task = {"prompt": "{{ question }}", "target": "{{ answer }}", "scorer": "number"}
    config = {
        "models": {"sim": model},
        "datasets": {name: {"path": str(path), **task} for name, path in job.files.items()},
    }
    (job.folder / "eval.yaml").write_text(json.dumps(config))
    return ["evalmake", "run", "eval.yaml", "--cores", "4"]


def evalmake_scores(folder: Path) -> list[float]:
    rows = rows_of(folder / "results/summary.csv")
    return [float(row["value"]) for row in rows if row["metric"] == "accuracy" and row["value"]]


def opencompass(job: Job) -> list[str]:
    datasets = [
        {
            "abbr": name,
            "type": "opencompass.datasets.CustomDataset",
            "path": str(path),
            "local_mode": True,
            "reader_cfg": {"input_columns": ["question"], "output_column": "answer"},
            "infer_cfg": {
                "prompt_template": {
                    "type": "PromptTemplate",
                    "template": {"round": [{"role": "HUMAN", "prompt": "{question}"}]},
                },
                "retriever": {"type": "ZeroRetriever"},
                "inferencer": {"type": "GenInferencer"},
            },
            "eval_cfg": {
                "evaluator": {"type": "opencompass.datasets.Gsm8kEvaluator"},
                "pred_postprocessor": {"type": "opencompass.datasets.gsm8k_postprocess"},
            },
        }
        for name, path in job.files.items()
    ]
    model = {
        "abbr": "sim",
        "type": "opencompass.models.OpenAISDK",
        "path": "sim",
        "key": "none",
        "openai_api_base": job.url,
        "tokenizer_path": "openai-community/gpt2",
        "query_per_second": 100_000,
        "max_workers": job.workers,
        "batch_size": job.workers,
        "max_out_len": 512,
        "retry": 10,
        "meta_template": {
            "round": [{"role": "HUMAN", "api_role": "HUMAN"}, {"role": "BOT", "api_role": "BOT", "generate": True}]
        },
    }

    def stage(task: str) -> dict[str, object]:
        # One task for all datasets: a process for each dataset pays the start-up again each time.
        return {
            "partitioner": {"type": "opencompass.partitioners.NaivePartitioner", "n": len(datasets)},
            "runner": {
                "type": "opencompass.runners.LocalRunner",
                "max_num_workers": 1,
                "task": {"type": f"opencompass.tasks.{task}"},
            },
        }

    config = {
        "datasets": datasets,
        "models": [model],
        "infer": stage("OpenICLInferConcurrentTask"),
        "eval": stage("OpenICLEvalWatchTask"),
    }
    (job.folder / "eval.py").write_text("".join(f"{key} = {value!r}\n" for key, value in config.items()))
    return ["opencompass", "eval.py", "--work-dir", "out", "--reuse", "run"]


def opencompass_scores(folder: Path) -> list[float]:
    return [json.loads(path.read_text())["accuracy"] / 100 for path in folder.glob("out/run/results/sim/*.json")]


# Through the Python API, since the command first indexes every built-in task, which takes seconds.
LM_EVAL = """
import json
import lm_eval
from lm_eval.tasks import TaskManager

run = lm_eval.simple_evaluate("local-chat-completions", {model!r}, tasks={names}, apply_chat_template=True,
                              task_manager=TaskManager(include_path="tasks", include_defaults=False),
                              use_cache={cache!r})
json.dump(run["samples"], open("samples.json", "w"), default=str)
json.dump([result["exact_match,last"] for result in run["results"].values()], open("scores.json", "w"))
"""


def lm_eval(job: Job, cache: str | None = "cache") -> list[str]:
    (job.folder / "tasks").mkdir(exist_ok=True)
    last_number = [{"function": "regex", "regex_pattern": r"ANSWER: (\d+)"}, {"function": "take_first"}]
    for name, path in job.files.items():
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(path)}},
            "test_split": "test",
            "output_type": "generate_until",
            "doc_to_text": "question",
            "doc_to_target": "answer",
            "generation_kwargs": {"until": ["<end>"]},
            "filter_list": [{"name": "last", "filter": last_number}],
            "metric_list": [{"metric": "exact_match"}],
        }
        (job.folder / "tasks" / f"{name}.yaml").write_text(json.dumps(task))
    model = f"model=sim,base_url={job.url}/chat/completions,num_concurrent={job.workers},max_retries=10"
    (job.folder / "run.py").write_text(LM_EVAL.format(model=model, names=list(job.files), cache=cache))
    return ["python", "run.py"]


INSPECT = """
import json
from inspect_ai import Task, eval_set
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match

fields = FieldSpec(input="question", target="answer")
tasks = [Task(json_dataset(path, fields), scorer=match(numeric=True), name=name) for name, path in {files}.items()]
_, logs = eval_set(tasks, log_dir="out", model="openai-api/sim/sim", model_base_url={url!r},
                   max_connections={workers}, max_tasks=8, display="none")
json.dump([log.results.scores[0].metrics["accuracy"].value for log in logs if log.results], open("scores.json", "w"))
"""


def inspect(job: Job) -> list[str]:
    files = {name: str(path) for name, path in job.files.items()}
    (job.folder / "run.py").write_text(INSPECT.format(files=files, url=job.url, workers=job.workers))
    return ["python", "run.py"]


EVALSCOPE = """
import os
from evalscope import TaskConfig, run_task
from evalscope.api.benchmark import BenchmarkMeta, DefaultDataAdapter
from evalscope.api.dataset import Sample
from evalscope.api.registry import register_benchmark

@register_benchmark(BenchmarkMeta(name="sums", pretty_name="Sums", description="Sums",
                                  dataset_id={data!r}, subset_list={names}, eval_split="test",
                                  metric_list=["exact_match"], prompt_template="{{question}}"))
class Sums(DefaultDataAdapter):
    def load_from_disk(self, **_):
        return super().load_from_disk(use_local_loader=True)

    def record_to_sample(self, record):
        return Sample(input=record["question"], target=record["answer"])

    def extract_answer(self, prediction, task_state):
        return prediction.rpartition("ANSWER: ")[2]

run_task(TaskConfig(model="sim", eval_type="openai_api", api_url={url!r}, api_key="none", datasets=["sums"],
                    eval_batch_size={workers}, work_dir="out", no_timestamp=True,
                    use_cache="out" if os.path.exists("out") else None,
                    generation_config=dict(retries=10, retry_interval=1)))
"""


def evalscope(job: Job) -> list[str]:
    data = str(next(iter(job.files.values())).parent)
    script = EVALSCOPE.format(data=data, names=list(job.files), url=job.url, workers=job.workers)
    (job.folder / "run.py").write_text(script)
    return ["python", "run.py"]


def evalscope_scores(folder: Path) -> list[float]:
    report = json.loads(newest(folder, "out/reports/*/sums.json").read_text())
    return [subset["score"] for subset in report["metrics"][0]["categories"][0]["subsets"]]


TOOLS = {
    "evalmake": Tool([], evalmake, evalmake_scores),
    "evalmake-function": Tool([], evalmake_function, evalmake_scores),
    "opencompass": Tool(["opencompass==0.5.4", "pyarrow<22"], opencompass, opencompass_scores),
    "lm-eval": Tool(["lm-eval[api]==0.4.13"], lm_eval, listed_scores),
    "lm-eval-no-resume": Tool(["lm-eval[api]==0.4.13"], partial(lm_eval, cache=None), listed_scores),
    "inspect": Tool(["inspect-ai==0.3.299", "openai"], inspect, listed_scores),
    "evalscope": Tool(["evalscope==1.16.0"], evalscope, evalscope_scores),
}
