"""Where a reply names an answer without asserting it: corrections, hedges, counterfactuals, plans and refusals."""

import re

from evalmake.scoring.extract.languages import CANNOT_TELL, MISTAKE
from evalmake.scoring.extract.sentences import SENTENCE_END, THEREFORE, WINDOW, first_sentence

_REJECTED_ANSWER = r"""
    (?<!(?:ore|hus|wer|.so)[,:]\ the\ )(?<!so\ the\ )  # "So the worst option is D" answers what was asked.
    (?: intuitive|na[iï]ve|instinctive|tempting|trap|common|popular|worst|least|runner-up
      | (?:second|next)[-\ ](?:best|most)
      | (?:obvious|quick)(?=[^\n]{0,40},\ but))
    \ (?:\w+\ )?(?:answer|guess|choice|option)
"""
_OTHERS_THINK = r"""
    (?: (?:many|most|some|lots?\ of)\ (?:people|students|sources)
      | (?<!how\ )many | some | others | tempting\ to
      | \w+(?=\ often)
      | (?:you|one|someone)(?=\ might|\ may))
    (?:\ (?:[cw]ould|might|may|will|often|\w+ly|tend\ to|be\ tempted\ to))*
    \ (?:think|believe|say|assume|guess|claim|argue|expect|answer|choose|pick)
"""
_REST_OF_CLAUSE = r"(?:(?!,?\ (?:but|yet|however|so)\b|[;\n]|[.!?]\**\s).)*"
OTHERS_ANSWER = re.compile(rf"\b(?=\w)(?:{_REJECTED_ANSWER}|{_OTHERS_THINK})\b{_REST_OF_CLAUSE}", re.X | re.I)
"""A clause about an answer that is not the model's own: "the intuitive answer is 10", "many people think 10"."""

_MISTAKE = re.compile(
    r"\b(?:(?:my|i made an?) (?:\w+ )?(?:mistake|error)|i (?:mis\w+|forgot|left out|dropped|overlooked|was wrong|meant)"
    r"|(?:that|this)(?:(?:'s| is| was) (?:wrong|incorrect)|[\w' ]{0,9}(?:not|n't) (?:be )?(?:right|correct))"
    r"|correction|edit(?=:)|oops|scratch that|second thought|reconsider|rethink|(?:it's|is) actually)"
    rf"|{MISTAKE}",
    re.I,
)
"""The model corrects itself: "I made a mistake", "that's not right", "oops"."""
_PAUSE = re.compile(r"[.!?\n…—,][ *]{0,4}(?:(?:but |hmm,? |oh,? |no )?wait|actually|sorry|no[,:—])", re.I)
"""A weaker sign of a correction: "Wait", "Actually". It does not count if a check follows."""
_CHECK = re.compile(r"check|verif|confirm|\byes\b", re.I)
_CONDITION = re.compile(
    r"\A\W*(?:But |However, )?(?:Had|Were|Otherwise|Without)\b[^,]*|\b[Ii]f\b[^,]*?"
    r"(?:\b(?:had|were|was|\w\w+ed|did|\w+n't|took|gave|bought|sold|ate|held|got|paid|made|kept|lost)\b)[^,]*"
    r"|\binstead\b(?! of)"
)
"""The clause that supposes something: "if there were 7 rows"."""
_CONTENT = re.compile(r"\d+|\b(?!the|th[ia][st]|mult|divi|(?:have|had|were|was|did|she|her|his|and|all)\b)[a-z]{3,4}")
"""A number, or the first letters of a word that carries meaning."""
_PLAIN_CHANGE = re.compile(r"\d+|\b(?:no|not|instead|without|more|less|fewer)\b|n't")
"""A number, or a word that plainly changes the case: "not", "instead", "fewer"."""
_ALSO_POSSIBLE = re.compile(r"\b(?:also possible|possible too)\b")
_ALTERNATIVE = re.compile(
    r"[ *]*(?:(?:Or|Alternatively|But|Though|However)\b,? )?"
    r"(?:(?:[Mm]aybe|[Pp]erhaps|[Pp]ossibly|(?:[Ii]t|[Tt]he answer) (?:could|might|may) (?:also |well )?be) "
    r"|(?:(?<=Or )|(?<=Or, ))(?!\S+ \w))"  # "Or 7 dozen" is the same answer in another unit.
    r"(?=\S{1,12}(?: \w+)?[.?!]?(?:\n|\Z))"
)
"""The opening of a short sentence that offers a second answer: "Or maybe ", "It could also be "."""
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
"""The opening of a sentence that plans or restates: "Let me", "We need to find", "The problem says"."""
_MUSING = re.compile(
    r" (?:depends on|to do with|reminds me|comes to mind|for (?:example|instance)|appears (?:somewhere|in)"
    r"|hard to (?:say|tell)|not sure (?:how|what|whether|if)"
    r"|(?:interesting|tricky|good|hard) (?:question|problem|number))\b"
)
"""Words of a sentence that thinks aloud: "it depends on", "hard to say"."""
_AFTER_ALL = re.compile(
    rf"{THEREFORE.pattern}|\*\*|\b(?:but|which|get|gives?|giving|say|go with|(?:result|total) is)\b"
    r"|: \W?\d|\d[^.]{0,40} (?:is|are|makes|equals) \W?\d"
)
"""Words after a plan which show that the sentence gives a result after all."""
_CANNOT = ("not ", "'t ", "ble to ", "nsufficient ")
"""Every match of `_GIVES_UP` holds one of these, and they are much quicker to search for."""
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
"""An English refusal: "cannot be determined", "not enough information", "I don't have access"."""
_TRIES_ANYWAY = re.compile(
    rf"(?:{THEREFORE.pattern}|[.,:]\s[^=]*=|\*\*|:(?= \W?\d)"
    r"|\b(?:but|however|aber|pero|mais|mas|но|lakini|about|around|probably|likely|maybe|guess|estimate|think|assum\w+)\b|但)[^.]{0,200}?\d",
    re.I,
)
"""A number that is offered after a refusal: "but probably 12"."""


def withdrawal(reply: str, end: int) -> str | None:
    """The text after a correction, if the reply takes back the statement that ends at `end`."""
    if len(reply) - end < 9:
        return None
    found = _MISTAKE.search(reply, end, end + WINDOW)
    if not found and not _CHECK.search(reply, end):
        found = _PAUSE.search(reply, end, end + WINDOW)
    # After "Many say 10", "that is wrong" takes back nothing of the model's own.
    return reply[found.end() :] if found and not OTHERS_ANSWER.search(reply, end, found.start()) else None


def alternative(reply: str, end: int) -> str:
    """The other answer that follows a statement's sentence, as in "The answer is 14. Or maybe 15."."""
    if len(reply) - end < 4:
        return ""
    stop = SENTENCE_END.search(reply, end, end + WINDOW)
    hedge = stop and _ALTERNATIVE.match(reply, stop.end(), stop.end() + WINDOW)
    return first_sentence(reply[hedge.end() : hedge.end() + WINDOW]) if hedge else ""


def is_alternative(sentence: str) -> bool:
    """Whether it offers another answer beside an earlier one."""
    if sentence.startswith(("Or ", "Or,", "Alternatively, it ", "It could also be", "It might also be")):
        return True
    return "possible" in sentence and bool(_ALSO_POSSIBLE.search(sentence))


def is_counterfactual(sentence: str, question: str, alone: bool = False) -> bool:
    """Whether the sentence says what would be true in another case than the one that the question asks about.

    `alone` says that no other sentence gives an answer. A plainer sign is needed then, such as a new number.
    """
    if " would" not in sentence and "'d " not in sentence:
        return False
    if "would" in question or THEREFORE.match(sentence.lstrip()):
        return False
    condition = _CONDITION.search(sentence)
    if not condition or "=" in condition[0]:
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
    may_refuse = any(sign in reply for sign in _CANNOT)
    start = max(0, len(reply) - WINDOW)
    found = may_refuse and _GIVES_UP.search(reply, start)
    if not found and not _ENGLISH.search(reply, start):
        found = re.compile(CANNOT_TELL, re.I).search(reply, start)  # Compiled only when needed.
    return bool(found and not _TRIES_ANYWAY.search(reply, found.end()))
