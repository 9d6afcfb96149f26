"""Replies scored by the whole product, through a replay model."""


def replayed(project, scorer, replies, golds, **keys):
    """The score rows. `golds` is one for all, or for each reply a target or a whole row."""
    golds = golds if isinstance(golds, list | tuple) else [golds] * len(replies)
    rows = [{"question": "?", **(gold if isinstance(gold, dict) else {"answer": gold})} for gold in golds]
    if "options" in rows[0]:
        keys |= {"choices": "options", "target_is": "letter"}
    project.dataset("d", rows, scorer=scorer, **keys)
    project.replay("d", list(replies))
    assert project.evaluate()
    return project.scores("d")


def answers(project, scorer, replies, golds):
    return [row["answer"] for row in replayed(project, scorer, replies, golds)]


def verdicts(project, scorer, replies, golds):
    return [row["scores"]["accuracy"] == 1 for row in replayed(project, scorer, replies, golds)]


def misjudged(project, scorer, cases):
    """The targets and replies that get the wrong verdict. A case is a target, its right replies and its wrong ones."""
    rows = [(gold, reply, reply in right) for gold, right, wrong in cases for reply in right + wrong]
    found = verdicts(project, scorer, [reply for _, reply, _ in rows], [{"answer": gold} for gold, _, _ in rows])
    return [(gold, reply) for (gold, reply, right), credited in zip(rows, found, strict=True) if credited != right]


def by_scorer(cases):
    """Cases that start with a scorer, grouped so that each scorer needs only one run."""
    groups = {}
    for scorer, *case in cases:
        groups.setdefault(str(scorer), (scorer, []))[1].append(case)
    return list(groups.values())
