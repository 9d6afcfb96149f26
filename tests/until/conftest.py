import pytest
from commands import call  # noqa: F401
from skilled_models import reply


@pytest.fixture
def race(project, provider):
    provider.script = reply

    def set_up(names, until, count=500, model_keys=None, **keys):
        for name in names:
            project.api(provider, name, **{"max_workers": 4, **(model_keys or {})})
        return project.sums(count=count, until=until, **keys)

    return set_up
