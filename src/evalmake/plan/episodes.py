"""From the plan to what plays a dataset's episodes."""

from msgspec.structs import replace

from evalmake.environments.lookup import environment_version
from evalmake.episodes.runner import Setup
from evalmake.episodes.user import UserModel
from evalmake.files import digest
from evalmake.models.base import Model
from evalmake.plan.plan import Plan
from evalmake.plan.requests import blank_request, model_settings


def episode_setup(plan: Plan, model: str, dataset: str) -> Setup:
    backend = plan.config.models[model]
    kind = plan.config.environments[dataset]
    return Setup(
        dataset=dataset,
        task=plan.config.datasets[dataset],
        kind=kind,
        version=environment_version(kind),  # Not the plan's, since a file may have been edited since the run began.
        model_name=model,
        price=backend.price,
        shards=backend.shards,
        outputs=(plan.config.store, plan.config.results, plan.config.folder / ".snakemake"),
    )


def user_model(plan: Plan, agent: str, dataset: str, model: Model) -> UserModel:
    """Each agent gets replies of its own from the simulated user, so that their jobs need not wait for each other."""
    task = plan.config.datasets[dataset]
    assert task.user
    backend = plan.config.judges[task.user.model]
    blank = blank_request(backend, dataset, {}, task.repeats)
    agent_id = digest(plan.config.models[agent].identity())
    return UserModel(model, replace(blank, episode=agent_id), model_settings(backend, dataset).system or "")
