"""τ-bench (Yao et al. 2024) over its makers' package, which supplies the tasks, tools, policy, database and reward.

Only the conversation is ours: evalmake asks the agent and the simulated user, so the package calls no model.
"""

import gc
import os
from typing import Any

Row = dict[str, Any]


def tasks(row: Row, domain: str, split: str) -> list[Row]:
    """A row for each task. It holds the whole task, so that results are out of date if the makers change it."""
    return [
        {"id": number, "domain": domain, "split": split, "task": task.model_dump()}
        for number, task in enumerate(_makers_environment(domain, split, 0).tasks)
    ]


def check(state: dict[str, Any]) -> dict[str, Any]:
    return {"accuracy": state["reward"] == 1, "reason": str(state["info"])}


class Episode:
    def __init__(self, row: Row) -> None:
        self._environment = _makers_environment(row["domain"], row["split"], row["id"])
        self._result: Any = None
        """The makers' reward. Computing it replaces the database by the right one, so it is computed only once."""

    def __tools__(self) -> list[dict[str, Any]]:
        return list(self._environment.tools_info)

    def __system__(self) -> str:
        return str(self._environment.wiki)

    def __brief__(self) -> str:
        from tau_bench.envs.user import LLMUserSimulationEnv

        # The class is not instantiated, because its constructor calls a model.
        return str(LLMUserSimulationEnv.build_system_prompt(None, self._environment.task.instruction))

    def __call_tool__(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in self._environment.tools_map:
            raise ValueError(f"there is no tool named {name}.")
        return self._step(name, arguments)

    def __hear__(self, text: str) -> None:
        """Some tasks need the agent to tell the user a fact."""
        self._step("respond", {"content": text})

    def __done__(self) -> bool:
        return self._result is not None

    def state(self) -> dict[str, Any]:
        if self._result is None:
            self._result = self._environment.calculate_reward()
        return {"reward": self._result.reward, "info": self._result.info.model_dump()}

    def _step(self, name: str, arguments: dict[str, Any]) -> str:
        from tau_bench.types import Action

        response = self._environment.step(Action(name=name, kwargs=arguments))
        if response.done:
            self._result = response.info.reward_info
        return str(response.observation)


class _SilentUser:
    """Stands in for the package's simulated user."""

    def step(self, content: str) -> str:
        return ""

    def get_total_cost(self) -> float:
        return 0.0


def _makers_environment(domain: str, split: str, task_index: int) -> Any:
    # Each episode loads and hashes a large database. By default, garbage collection takes most of that time.
    gc.set_threshold(1_000_000)
    # The package imports LiteLLM, which otherwise downloads a price list.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    try:
        from tau_bench.envs import get_env
    except ImportError as error:
        raise ImportError(
            f"τ-bench needs its makers' package ({error}). Run: pip install git+https://github.com/sierra-research/tau-bench"
        ) from None
    environment = get_env(domain, user_strategy="human", user_model="", task_split=split, task_index=task_index)
    environment.user = _SilentUser()
    return environment
