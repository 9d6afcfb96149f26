"""What the tests of the report's page share. Their fixtures are in report/conftest.py."""

import base64
import re
import zlib

from provider import completion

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
