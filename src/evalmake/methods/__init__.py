"""How a sample is asked. Each file is one `method:` of the config, and holds two functions.

`check(task, where)` refuses a dataset whose keys do not fit the method.
`ask(task, sample, request, model)` sends the sample's requests, and makes a prediction from their replies.
"""

from collections.abc import Iterable

from evalmake.records import Outcome, Reply


def overall_outcome(replies: Iterable[Reply]) -> Outcome:
    """A sample with several replies has the first outcome that is not `ok`."""
    return next((reply.outcome for reply in replies if reply.outcome != "ok"), "ok")
