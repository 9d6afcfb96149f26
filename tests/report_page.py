"""What the tests of the report's page share. Their fixtures are in report/conftest.py."""

import base64
import random
import re
import zlib

from provider import completion, error

MARKUP = '</script><!--<script>window.ran = 1</script><img src=x onerror="window.ran = 1"> $script \u2028 &amp; 你好'


def go(page, view):
    page.locator("nav").get_by_text(view).click()
    return page.locator(f"div.{view.lower()}")


def whole_text(project):
    """All that the file holds, whether it is shown or not."""
    text = (project.results / "report.html").read_text()
    packed = re.findall(r'-data">([\w+/=]+)<', text)
    return text + "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)


def two_models(project, provider):
    """On sums, `weak` gets 3 of 12 right and `strong` 11. Only `weak` gets the last one."""

    def script(call):
        i = int(re.search(r"\+ (\d+)", call.prompt)[1])
        if call.body["model"] == "strong":
            return completion(f"The answer is {1000 + i + (i == 11)}.", reasoning_content=f"Pondering {i}.")
        odd = {2: completion("I cannot say."), 3: completion("Let me see", "length")}
        return odd.get(i, f"The answer is {1000 + i if i in (0, 1, 11) else 7}.")

    provider.script = script
    project.api(provider, "weak", price={"input": 1000, "output": 1000})
    project.api(provider, "strong", price={"input": 9000, "output": 9000}, shards=3)
    project.sums(count=12, subset="{{ 'odd' if answer % 2 else 'even' }}")
    project.config["groups"] = {"all": ["sums"]}


MANY_MODELS = [f"alder-3.1-{size}b-instruct" for size in range(1, 13)]
HOSTILE_NAMES = ["=1+1", "a|b *c* <b>d</b> [e](f)", "\\input{x} 100% $_&#~^", '"@x", y\x01\nz', "__proto__"]


def many_models(project, provider):
    """Twelve models with like names, on more columns and subsets than fit a screen. The first one lacks `last`."""
    subsets = [*HOSTILE_NAMES, *(f"topic-{i}" for i in range(28))]
    rows = [{"question": f"Question {i}", "answer": "yes", "topic": subsets[i % 33]} for i in range(66)]
    project.dataset("quiz", rows, scorer="exact", subset="{{ topic }}")
    rows = [{"question": f"Needle {i}", "answer": "yes", "length": 1024 * 4 ** (i % 3)} for i in range(6)]
    project.dataset("needles", rows, scorer="exact", subset="{{ length }}")
    project.dataset("text", [{"question": "Say it", "answer": "yes the cat sat on the mat"}], scorer="chrf")
    for name in ("second", "third", "fourth", "fifth", "sixth", "last"):
        project.dataset(name, [{"question": name, "answer": "yes"}], scorer="exact")
    project.config["groups"] = {"core": ["quiz", "needles"]}

    def script(call):
        skill = MANY_MODELS.index(call.body["model"]) / 12
        if call.prompt == "last" and not skill:
            return error(400, "no such model")
        return "yes" if random.Random(f"{skill}{call.prompt}").random() < skill else "no"

    provider.script = script
    for place, name in enumerate(MANY_MODELS):
        project.api(provider, name, price={"input": 1000 + 10 * place, "output": 1000})


def drawn_at(chart, axis):
    """Where a reader finds each mark of a chart, by the labels on its linear `axis`, which is "x" or "y"."""
    return chart.evaluate(
        """(chart, axis) => {
          const ticks = [...chart.querySelectorAll(`.${axis}-tick`)];
          const [from, to] = [ticks[0], ticks.at(-1)].map((tick) => ({
            place: +tick.getAttribute(axis),
            value: +tick.textContent.replaceAll(",", ""),
          }));
          return [...chart.querySelectorAll("title ~ polygon")].map(({ points }) => {
            const place = [...points].reduce((total, point) => total + point[axis], 0) / points.length;
            return from.value + ((to.value - from.value) * (place - from.place)) / (to.place - from.place);
          });
        }""",
        axis,
    )


def saved(page, button):
    """The bytes of the file that a button saves. The button is pressed by keyboard."""
    with page.expect_download() as download:
        page.get_by_label(button).press("Enter")
    return download.value.path().read_bytes()
