import pytest

from evalmake import UserError


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "perplexity", "shots": 1}, "takes `prompt` alone"),
        ({"method": "perplexity", "system": "Be brief."}, "cannot take `system`"),
        ({"method": "loglikelihood", "turns": ["And?"]}, "need `method: generate`"),
        ({"choices": ["a", "b"], "ending": "so"}, "ending: it needs `method: loglikelihood`"),
    ],
)
def test_a_key_that_does_not_fit_the_method_is_refused(project, provider, keys, message):
    project.sums(**keys)
    project.api(provider)
    with pytest.raises(UserError, match=message):
        project.evaluate()
