"""Which of the user's files lm-eval and the tasks' code have read."""

import os

from evalmake.files import cache_folder
from evalmake.workers.audit import files_read


def own_files_read() -> dict[str, str]:
    """The state of the user's task files, their code and whatever it opened. The libraries' caches are left out."""
    from datasets import config
    from huggingface_hub import constants

    caches = (config.HF_CACHE_HOME, config.HF_DATASETS_CACHE, constants.HF_HUB_CACHE, cache_folder())
    ignored = tuple(os.path.join(os.path.abspath(folder), "") for folder in caches)
    return {path: state for path, state in files_read().items() if not path.startswith(ignored)}
