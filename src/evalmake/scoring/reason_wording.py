"""The words that open the parts of a score's reason. Scorers write them, and the report splits a reason at them.

Each is a template for `str.format`. A blank line stands between the parts.
"""

import re

TURN = "Turn {turn}: "
AS_A = "As A, against {rival}: "
AS_B = "As B: "
NOT_COMPARED = "Against {rival}: not judged"
ON_CRITERION = "On {criterion}: "
RIGHT_BY_RULE = "Right by the rule `{scorer}`."
LOOKED_FOR = "`{scorer}` looked for "
EPISODE_CUT_OFF = "The episode was cut off before its end."


def pattern_of(template: str, field: str = "") -> str:
    """A regular expression for the template, in which `field` is the expression for its field."""
    return field.join(map(re.escape, re.split(r"\{\w+\}", template)))
