"""Where a reply names an answer without asserting it: corrections, hedges, counterfactuals, plans and refusals."""

import re

from evalmake.scoring.extract.languages import CANNOT_TELL, MISTAKE
from evalmake.scoring.extract.sentences import REACH, SENTENCE_END, THEREFORE, first_sentence

RIVAL = re.compile(
    r"""\b(?=\w)(?:
        (?<!(?:ore|hus|wer|.so)[,:]\ the\ )(?<!so\ the\ )  # "So the worst option is D" answers what was asked.
        (?:intuitive|na[iï]ve|instinctive|tempting|trap|common|popular|worst|least|runner-up
          |(?:second|next)[-\ ](?:best|most)|(?:obvious|quick)(?=[^\n]{0,40},\ but))
        \ (?:\w+\ )?(?:answer|guess|choice|option)
      | (?:(?:many|most|some|lots?\ of)\ (?:people|students|sources)|(?<!how\ )many|some|others|tempting\ to
          |\w+(?=\ often)
          |(?:you|one|someone)(?=\ might|\ may))(?:\ (?:[cw]ould|might|may|will|often|\w+ly|tend\ to|be\ tempted\ to))*
        \ (?:think|believe|say|assume|guess|claim|argue|expect|answer|choose|pick)
    )\b(?:(?!,?\ (?:but|yet|however|so)\b|[;\n]|[.!?]\**\s).)*""",
    re.X | re.I,
)
"""A clause about an answer that is not the model's own."""

_MISTAKE = re.compile(
    r"\b(?:(?:my|i made an?) (?:\w+ )?(?:mistake|error)|i (?:mis\w+|forgot|left out|dropped|overlooked|was wrong|meant)"
    r"|(?:that|this)(?:(?:'s| is| was) (?:wrong|incorrect)|[\w' ]{0,9}(?:not|n't) (?:be )?(?:right|correct))"
    r"|correction|edit(?=:)|oops|scratch that|second thought|reconsider|rethink|(?:it's|is) actually)"
    rf"|{MISTAKE}",
    re.I,
)
_PAUSE = re.compile(r"[.!?\n…—,][ *]{0,4}(?:(?:but |hmm,? |oh,? |no )?wait|actually|sorry|no[,:—])", re.I)
_CHECK = re.compile(r"check|verif|confirm|\byes\b", re.I)
_CONDITION = re.compile(
    r"\A\W*(?:But |However, )?(?:Had|Were|Otherwise|Without)\b[^,]*|\b[Ii]f\b[^,]*?"
    r"(?:\b(?:had|were|was|\w\w+ed|did|\w+n't|took|gave|bought|sold|ate|held|got|paid|made|kept|lost)\b)[^,]*"
    r"|\binstead\b(?! of)"
)
"""The clause that supposes something: "if there were 7 rows"."""
_CONTENT = re.compile(r"\d+|\b(?!the|th[ia][st]|mult|divi|(?:have|had|were|was|did|she|her|his|and|all)\b)[a-z]{3,4}")
"""A number, or the stem of a word."""
_PLAIN_CHANGE = re.compile(r"\d+|\b(?:no|not|instead|without|more|less|fewer)\b|n't")
_ALSO_POSSIBLE = re.compile(r"\b(?:also possible|possible too)\b")
_ALTERNATIVE = re.compile(
    r"[ *]*(?:(?:Or|Alternatively|But|Though|However)\b,? )?"
    r"(?:(?:[Mm]aybe|[Pp]erhaps|[Pp]ossibly|(?:[Ii]t|[Tt]he answer) (?:could|might|may) (?:also |well )?be) "
    r"|(?:(?<=Or )|(?<=Or, ))(?!\S+ \w))"  # "Or 7 dozen" is the same answer in another unit.
    r"(?=\S{1,12}(?: \w+)?[.?!]?(?:\n|\Z))"
)
_PLAN = re.compile(
    r"""\W*(?:(?:Now|First|Next|Then|OK|Okay|Well|Hmm+),?\ )?
    (?:[Ll]et(?:\ me|'s|\ us)(?!\ see,)|I(?:\ have|'ve)\ (?:seen|heard)
      | (?:I|[Ww]e|[Yy]ou)(?:\ (?:still|first|would|will)|'ll|'d)?\ (?:need|have)\ to\ (?:first\ )?
        (?:find|figure|determine|look|think|know|consider|work|check|see|start|account
          |calculate|compute|count|add|subtract|multiply|divide)
      | (?:[Tt]h(?:e|is)|[Yy]our)\ (?:problem|question)\ (?:mentions|says|states|involves|gives|asks|is\ about)
      | [Ww]e(?:\ are|'re)\ (?:given|told))\b""",
    re.X,
)
_MUSING = re.compile(
    r" (?:depends on|to do with|reminds me|comes to mind|for (?:example|instance)|appears (?:somewhere|in)"
    r"|hard to (?:say|tell)|not sure (?:how|what|whether|if)"
    r"|(?:interesting|tricky|good|hard) (?:question|problem|number))\b"
)
_AFTER_ALL = re.compile(
    rf"{THEREFORE.pattern}|\*\*|\b(?:but|which|get|gives?|giving|say|go with|(?:result|total) is)\b"
    r"|: \W?\d|\d[^.]{0,40} (?:is|are|makes|equals) \W?\d"
)
"""Words after a plan which show that the sentence gives a result after all."""
_CANNOT = ("not ", "'t ", "ble to ", "nsufficient ")
_ENGLISH = re.compile(r" (?:the|is|of|and|to) ")
_GIVES_UP = re.compile(
    r"""(?:can't|cannot|unable\ to)\ (?:determine|be\ determined|be\ solved)
    | (?:im|t\ )possible\ to\ (?:determine|tell|say)
    | \b(?:I|[Ww]e)(?:\ can't|\ cannot|\W\w+\ unable\ to)\ (?:solve|finish|tell|say)
    | (?:n['o]t\ (?:\w+\ )?enough|nsufficient)\ info | n['o]t\ know\D*\Z
    | \A\D*\bI(?:\ can't|\ cannot|\ do(?:n'|\ no)t|(?:'m|\ am)\ (?:un|not\ )able\ to)
      \ (?:know|answer|have|access|open|provide|find|look|help|assist|calculate|give|browse)""",
    re.X,
)
_TRIES_ANYWAY = re.compile(
    rf"(?:{THEREFORE.pattern}|[.,:]\s[^=]*=|\*\*|:(?= \W?\d)"
    r"|\b(?:but|however|aber|pero|mais|mas|но|lakini|about|around|probably|likely|maybe|guess|estimate|think|assum\w+)\b|但)[^.]{0,200}?\d",
    re.I,
)


def withdrawal(reply: str, end: int) -> str | None:
    """The rest of the reply, if it takes back the statement that ends here."""
    if len(reply) - end < 9:
        return None
    found = _MISTAKE.search(reply, end, end + REACH)
    if not found and not _CHECK.search(reply, end):
        found = _PAUSE.search(reply, end, end + REACH)
    # After "Many say 10", "that is wrong" takes back nothing of the model's own.
    return reply[found.end() :] if found and not RIVAL.search(reply, end, found.start()) else None


def alternative(reply: str, end: int) -> str:
    """The other answer that follows a statement's sentence, as in "The answer is 14. Or maybe 15."."""
    stop = SENTENCE_END.search(reply, end, end + REACH)
    hedge = stop and _ALTERNATIVE.match(reply, stop.end(), stop.end() + REACH)
    return first_sentence(reply[hedge.end() : hedge.end() + REACH]) if hedge else ""


def is_alternative(sentence: str) -> bool:
    """Whether it offers another answer beside an earlier one."""
    if sentence.startswith(("Or ", "Or,", "Alternatively, it ", "It could also be", "It might also be")):
        return True
    return "possible" in sentence and bool(_ALSO_POSSIBLE.search(sentence))


def is_counterfactual(sentence: str, question: str, alone: bool = False) -> bool:
    """Whether it says what would be so in another case than the one that the question asks about.

    A sentence that is `alone` in giving an answer needs a plainer sign, such as a number that the question lacks.
    """
    condition = (
        (" would" in sentence or "'d " in sentence)
        and not THEREFORE.match(sentence.lstrip())
        and _CONDITION.search(sentence)
    )
    if not condition or "=" in condition[0] or "would" in question:
        return False
    # A condition that only repeats the question's words is the case that was asked about.
    supposed = condition[0].lower().partition(" would ")[0]
    signs = _PLAIN_CHANGE if alone else _CONTENT
    return not set(signs.findall(supposed)) <= set(signs.findall(question.lower()))


def is_vague(sentence: str) -> bool:
    """Whether it only plans, restates the problem or muses, so that any number in it is only mentioned."""
    vague = "=" not in sentence and (_PLAN.match(sentence) or _MUSING.search(sentence))
    return bool(vague and not _AFTER_ALL.search(sentence, vague.end()))


def gives_up(reply: str) -> bool:
    """Whether the reply ends by refusing or finding no way, so that any number in it is only mentioned."""
    may_refuse = any(sign in reply for sign in _CANNOT)  # Much quicker than the pattern.
    start = max(0, len(reply) - REACH)
    found = may_refuse and _GIVES_UP.search(reply, start)
    if not found and not _ENGLISH.search(reply, start):
        found = re.compile(CANNOT_TELL, re.I).search(reply, start)  # Compiled only when needed.
    return bool(found and not _TRIES_ANYWAY.search(reply, found.end()))
