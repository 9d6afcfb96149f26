"""Tools as people write them: async, with `yield`, or refusing with PermissionError."""

import pytest
from provider import completion

SOURCE = """
import sqlite3

class Shop:
    def __init__(self, row):
        self._db = sqlite3.connect(":memory:")

    {}

    def state(self):
        return self._db.execute("SELECT 1").fetchone()[0]
"""


@pytest.mark.parametrize(
    ("tool", "told"),
    [
        ("async def act(self): return self._db.execute('SELECT 7').fetchone()[0]", "7"),
        ("def act(self): yield from (1, 2)", "[1, 2]"),
        ("def act(self): raise PermissionError('Not your order')", "Error: PermissionError: Not your order"),
    ],
)
def test_the_model_is_told_what_the_tool_meant(project, provider, tool, told):
    (project.folder / "shop.py").write_text(SOURCE.format(tool))
    project.dataset("d", [{"question": "Act.", "answer": told}], environment="shop.py:Shop")
    project.api(provider)
    calling = completion(None, "tool_calls", tool_calls=[{"id": "c", "function": {"name": "act", "arguments": "{}"}}])
    provider.script = lambda call: calling if call.prompt == "Act." else call.prompt
    assert project.evaluate()
    assert project.predictions("d")[0]["response"] == told
