"""Go through every task config of the installed lm-eval, and count those that evalmake accepts.

Only the YAML is read. No data are loaded, no task's code is imported, and the network is not used.

    python bench/lm_eval_sweep.py
"""

import logging
import os
from collections import Counter, defaultdict
from copy import deepcopy

os.environ |= {"HF_DATASETS_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}

from lm_eval.api.task import ALL_OUTPUT_TYPES
from lm_eval.config.task import TaskConfig

from evalmake.errors import describe
from evalmake.lmeval import catalogue
from evalmake.lmeval.worker.building import request_params
from evalmake.lmeval.worker.loading import installed_index
from evalmake.models.backends.local.params import parse_params


def config_problem(config):
    """lm-eval must take the keys, and our local back end the parameters that we make of them."""
    if "class" in config:
        return ""  # Its settings are in its code.
    keys = {key: value for key, value in deepcopy(config).items() if key not in ("tag", "group", "task_list")}
    try:
        task = TaskConfig(**keys)
    except (TypeError, ValueError) as error:
        return f"lm-eval itself cannot read it: {describe(error)}"
    if task.output_type not in ALL_OUTPUT_TYPES:
        return f"lm-eval itself cannot read it: its output type is {task.output_type}"
    if task.output_type == "generate_until":
        try:
            parse_params(request_params(task.generation_kwargs), "generation_kwargs")
        except Exception as error:
            return f"its parameters are not taken: {describe(error)}"
    return ""


def main():
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    entries = catalogue.catalogue()
    index = installed_index(str(catalogue.index_file()))
    totals = Counter(entry.kind for entry in entries.values())
    accepted = Counter()
    families = defaultdict(Counter)
    for name, entry in entries.items():
        reason = entry.refusal.partition(". ")[0]
        if entry.kind == "task":
            reason = reason or config_problem(index[name].cfg)
        if not reason:
            accepted[entry.kind] += 1
        elif entry.kind == "task":
            family = str(index[name].yaml_path).rpartition("/lm_eval/tasks/")[2].partition("/")[0]
            families[reason][family] += 1

    for kind in ("task", "group", "tag"):
        print(f"{kind}s: {accepted[kind]:,} of {totals[kind]:,} accepted ({accepted[kind] / totals[kind]:.1%})")
    for reason, counts in sorted(families.items(), key=lambda item: -item[1].total()):
        print(f"{counts.total():5}  {reason}")
        print("       " + ", ".join(f"{family} {count}" for family, count in counts.most_common()))


if __name__ == "__main__":
    main()
