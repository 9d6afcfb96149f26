"""A tiny RAG application. It retrieves lines of a handbook, and answers with the best one."""

import re
from pathlib import Path

HANDBOOK = (Path(__file__).parent / "handbook.txt").read_text().splitlines()


def keywords(text):
    return set(re.findall(r"[a-z]{5,}", text.lower()))


def answer(prompt):
    asked = keywords(prompt)
    contexts = sorted(HANDBOOK, key=lambda line: len(asked & keywords(line)), reverse=True)[:2]
    response = contexts[0]
    # Two ways in which a real model strays from its contexts.
    if not asked & keywords(response):
        response = "That is probably free of charge."
    elif "Sunday" in prompt:
        response = response.replace("weekdays", "Sundays").replace("working days", "days")
    return {"response": response, "contexts": contexts}
