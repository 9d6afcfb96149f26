"""A stand-in for a judge that needs no key. It only compares words, so it makes mistakes, as real judges do."""

import re


def sections(prompt, name):
    """The prompt holds each part of the material between tags, such as <response-1a2b3c4d>."""
    return " ".join(text for _, text in re.findall(rf"<({name}-[\w-]+)>\n(.*?)\n</\1>", prompt, re.DOTALL))


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def judge(prompt):
    response = words(sections(prompt, "response"))
    if criterion := sections(prompt, "criterion"):
        quoted = criterion.split('"')[1]
        return "Verdict: [[met]]" if words(quoted) <= response else "Verdict: [[not met]]"
    share = len(response & words(sections(prompt, "context"))) / len(response)
    verdict = "supported" if share > 0.8 else "unsupported"
    return f"{share:.0%} of the response's words are in the contexts.\nVerdict: [[{verdict}]]"
