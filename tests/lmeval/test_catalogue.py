from importlib.util import find_spec

import pytest

from evalmake.cli.main import main
from evalmake.cli.task_names import dataset_for
from evalmake.errors import UserError
from evalmake.lmeval import catalogue

pytestmark = pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the lm-eval extra")


def test_both_catalogues_are_searched_and_lm_eval_is_indexed_only_once(monkeypatch, capsys):
    entries = catalogue.catalogue()
    monkeypatch.setattr(catalogue, "start_worker", lambda: pytest.fail("lm-eval was started again"))
    tasks = [entry for entry in entries.values() if entry.kind == "task"]
    assert sum(not entry.refusal for entry in tasks) > 0.95 * len(tasks) > 12_000
    assert "`task: mbpp_plus`" in entries["mbpp_plus_instruct"].refusal

    monkeypatch.setattr("sys.argv", ["evalmake", "tasks", "GSM8"])
    with pytest.raises(SystemExit) as ended:
        main()
    names = [line.partition(" ")[0] for line in capsys.readouterr().out.splitlines()]
    assert not ended.value.code
    assert names.count("gsm8k") == 2 and "gsm8k_cot" in names

    assert dataset_for("gsm8k") == ("gsm8k", {"task": "gsm8k"})
    assert dataset_for("gsm8k_cot") == ("gsm8k_cot", {"lm_eval": "gsm8k_cot"})
    assert dataset_for("lm_eval:gsm8k") == ("lm_eval-gsm8k", {"lm_eval": "gsm8k"})
    with pytest.raises(UserError, match="Did you mean 'gsm8k_cot'"):
        dataset_for("gsm8k_cott")
