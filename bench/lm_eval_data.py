"""Small local copies of the hub datasets that lm-eval's tasks name, made from a folder of public benchmark data.

`datasets.load_dataset` prefers a local folder that has the dataset's name. So with this folder as the working folder,
lm-eval's task files run unchanged and offline. Where our copy lacks a split for shots, other rows stand in for it.
"""

import csv
import json
import re
import zipfile
from collections import defaultdict

import yaml
from pyarrow import ipc

MGSM_LANGUAGES = ("de", "zh")


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_arrow(folder):
    return ipc.open_stream(next(folder.glob("*.arrow"))).read_all().to_pylist()


def read_table(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def splits(rows, count, *names):
    """The first rows for the first name, the next ones for the second, and so on."""
    return {name: rows[number * count : (number + 1) * count] for number, name in enumerate(names)}


def mmlu(data, count):
    for path in sorted((data / "mmlu/test").glob("*.csv")):
        subject = path.stem.removesuffix("_test")
        tables = {split: read_table(data / f"mmlu/{split}/{subject}_{split}.csv") for split in ("test", "dev")}
        # Subjects get different sizes, so that a weighted mean differs from an unweighted one.
        tables["test"] = tables["test"][: count + len(subject) % 3]
        yield (
            "cais/mmlu",
            subject,
            {
                split: [
                    {"question": row[0], "subject": subject, "choices": row[1:5], "answer": "ABCD".index(row[5])}
                    for row in rows
                ]
                for split, rows in tables.items()
            },
        )


def choices(data, count):
    hellaswag = [row | {"label": str(row["label"])} for row in read_lines(data / "hellaswag/hellaswag.jsonl")]
    yield "Rowan/hellaswag", "default", splits(hellaswag, count, "validation", "train")
    for name in ("Easy", "Challenge"):
        rows = read_arrow(data / "arc" / name.lower())
        yield "allenai/ai2_arc", f"ARC-{name}", splits(rows, count, "test", "validation", "train")
    yield "allenai/winogrande", "winogrande_xl", splits(read_arrow(data / "winogrande"), count, "validation", "train")
    boolq = [row | {"label": int(row["answer"])} for row in read_arrow(data / "boolq")]
    yield "aps/super_glue", "boolq", splits(boolq, count, "validation", "train")
    labels = (data / "piqa/valid-labels.lst").read_text().split()
    piqa = [
        row | {"label": int(label)} for row, label in zip(read_lines(data / "piqa/valid.jsonl"), labels, strict=True)
    ]
    yield "baber/piqa", "default", splits(piqa, count, "validation", "train")
    truthful = [
        {"question": row["question"]}
        | {
            key: {"choices": list(row[key]), "labels": list(row[key].values())}
            for key in ("mc1_targets", "mc2_targets")
        }
        for row in json.loads((data / "truthfulqa/mc_task.json").read_text())
    ]
    yield "truthfulqa/truthful_qa", "multiple_choice", splits(truthful, count, "validation")


def documents(data, count):
    yield "EleutherAI/lambada_openai", "default", splits(read_lines(data / "lambada/lambada_test.jsonl"), count, "test")
    articles = re.split(r"(?m)^(?= = [^=])", (data / "wikitext2/wiki.test.raw").read_text(encoding="utf-8"))[1:]
    pages = [{"page": article} for article in sorted(articles, key=len)[6:]]
    yield "EleutherAI/wikitext_document_level", "wikitext-2-raw-v1", splits(pages, 2, "test", "validation", "train")


def questions(data, count):
    gsm8k = {split: read_lines(data / f"gsm8k/{split}.jsonl")[:count] for split in ("test", "train")}
    yield "openai/gsm8k", "main", gsm8k
    nq_open = read_lines(data / "nq_open/NQ-open.dev.jsonl")
    yield "google-research-datasets/nq_open", "default", splits(nq_open, count, "validation", "train")
    yield "HuggingFaceH4/MATH-500", "default", splits(read_lines(data / "math500/test.jsonl"), count, "test")
    aime = [{"Problem": row["problem"], "Answer": row["answer"]} for row in read_lines(data / "aime24/test.jsonl")]
    yield "Maxwell-Jia/AIME_2024", "default", splits(aime, count, "train")
    for path in sorted((data / "bbh/tasks").glob("*.json")):
        yield "SaylorTwift/bbh", path.stem, splits(json.loads(path.read_text())["examples"], count, "test")
    for language in MGSM_LANGUAGES:
        rows = [
            {"question": question, "answer": None, "answer_number": int(answer.replace(",", ""))}
            for question, answer in read_table(data / f"mgsm/mgsm_{language}.tsv", "\t")[: 2 * count]
        ]
        yield "juletxara/mgsm", language, splits(rows, count, "test", "train")
    with zipfile.ZipFile(next((data / "mmlu_pro").glob("*.zip"))) as archive:
        outputs = json.loads(archive.read(archive.namelist()[0]))
    keys = ("question", "options", "answer", "answer_index", "cot_content", "category")
    rows = [{key: row[key] for key in keys} for row in outputs if row["category"] == "biology"]
    yield "TIGER-Lab/MMLU-Pro", "default", splits(rows, count, "test", "validation")


def write_hub(folder, copies):
    """`copies` gives each dataset's name on the hub, its config, and its rows by split."""
    configs = defaultdict(list)
    for name, config, rows_by_split in copies:
        (folder / name / config).mkdir(parents=True, exist_ok=True)
        for split, rows in rows_by_split.items():
            (folder / name / config / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = [{"split": split, "path": f"{config}/{split}.jsonl"} for split in rows_by_split]
        configs[name].append({"config_name": config, "data_files": files})
    for name, its_configs in configs.items():
        (folder / name / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': its_configs})}---\n")


def write_all(folder, data, count):
    for copies in (mmlu, choices, documents, questions):
        write_hub(folder, copies(data, count))
