import hashlib
import json
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow
import pytest
from pyarrow import parquet

from evalmake.data.samples import fingerprint
from evalmake.errors import UserError

QUIZ = "question,answer\nOne?,1\nTwo?,2\n"
SHA256 = hashlib.sha256(QUIZ.encode()).hexdigest()


@pytest.fixture
def site(tmp_path):
    """The address of a server that has quiz.csv."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/quiz.csv").write_text(QUIZ)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_made_once_and_then_works_offline(site, task, load, go_offline):
    source = {"url": f"{site}/quiz.csv?download=1", "sha256": SHA256}
    before = fingerprint(task(**source))
    samples = load(**source)
    go_offline()
    assert [sample.target for sample in samples] == ["1", "2"]
    assert load(**source) == samples
    assert fingerprint(task(**source)) == before


def test_a_fingerprint_uses_no_network(task, go_offline):
    go_offline()
    one, other = (task(url="http://127.0.0.1:9/a.csv", sha256=digit * 64) for digit in "01")
    assert fingerprint(one) != fingerprint(other)


def test_other_bytes_than_the_pinned_ones_are_never_used(site, tmp_path, load):
    with pytest.raises(UserError, match=f"has the sha256 {SHA256}, not 0000"):
        load(url=f"{site}/quiz.csv", sha256="0" * 64)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    samples = load(url=f"{site}/quiz.csv", sha256=SHA256)
    next((tmp_path / "cache").rglob("quiz.csv")).write_text("question,answer\nDamaged?,yes\n")
    assert load(url=f"{site}/quiz.csv", sha256=SHA256) == samples


def test_a_failed_download_is_named_without_its_signature(site, load):
    with pytest.raises(UserError, match=r"/gone.csv could not be downloaded \(HTTP Error 404") as error:
        load(url=f"{site}/gone.csv?signature=secret", sha256=SHA256)
    assert "secret" not in str(error.value)


def test_only_the_needed_files_of_a_pinned_folder_are_fetched(site, load):
    pins = {"quiz.csv": SHA256, "train.csv": "0" * 64}
    assert len(load(url=site, sha256=pins, files="quiz.csv")) == 2
    with pytest.raises(UserError, match=r"train\.csv could not be downloaded"):
        load(url=site, sha256=pins, files="quiz.csv", shots={"count": 1, "files": "train.csv"})


def test_only_images_in_use_are_unpacked_and_they_are_watched_wherever_they_lie(site, tmp_path, task, monkeypatch):
    rows = [{"question": i, "answer": i, "x": b"GIF89a%d" % i} for i in range(9)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), served := tmp_path / "site/a.parquet")
    (tmp_path / "shots.csv").write_text("question,answer,x\nq,a,shot.gif\n")
    (tmp_path / "shot.gif").write_bytes(b"GIF89a")
    source = {"url": f"{site}/a.parquet", "sha256": hashlib.sha256(served.read_bytes()).hexdigest()}
    made = task(**source, images="x", limit=1, shots={"count": 1, "path": "shots.csv"})
    first = fingerprint(made)
    [unpacked] = (tmp_path / "cache/images").glob("*.gif")
    unpacked.unlink()
    assert fingerprint(made) == first
    assert unpacked.exists()
    (tmp_path / "shot.gif").write_bytes(b"GIF89a, edited")
    edited = fingerprint(made)
    monkeypatch.setenv("EVALMAKE_CACHE", str((tmp_path / "cache").rename(tmp_path / "moved")))
    assert len({first, edited, fingerprint(made)}) == 3


@pytest.mark.xdist_group("torch")  # That worker imports `datasets` for lm-eval.
def test_a_hub_dataset_is_fetched_once_with_its_configs_splits_and_images(
    tmp_path, task, load, monkeypatch, go_offline
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "hf"))
    datasets = pytest.importorskip("datasets")
    go_offline()
    (hub := tmp_path / "hub").mkdir()
    features = datasets.Features(question=datasets.Value("string"), answer=datasets.Value("int64"), x=datasets.Image())
    configs = []
    for config in "de", "fr":
        for split, size in ("test", 1200), ("dev", 1):
            rows = [{"question": f"{config} {split} {i}", "answer": i, "x": {"bytes": b"GIF89a"}} for i in range(size)]
            table = pyarrow.Table.from_pylist(rows, features.arrow_schema)
            parquet.write_table(table, hub / f"{config}-{split}.parquet")
        splits = [{"split": split, "path": f"{config}-{split}.parquet"} for split in ("test", "dev")]
        configs.append({"config_name": config, "data_files": splits})
    (hub / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    source = {"hub": "./hub", "config": ["de", "fr"], "shots": {"count": 1, "split": "dev", "by_subset": True}}
    samples = load(**source)
    assert len(samples) == 2400
    assert (samples[-1].subset, samples[-1].messages[0]["content"]) == ("fr", "fr dev 0\n0\n\nfr test 1199")
    assert load(hub="./hub", config="de", images="x", limit=1)[0].messages[0]["content"][0]["media_type"] == "image/gif"
    with pytest.raises(UserError, match=r"could not be fetched: .*valid"):
        load(hub="./hub", config="de", split="valid")
    assert task(hub="hub") == task(hub="./hub"), "or an edit to the folder would go unnoticed"
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert load(**source) == samples
    assert fingerprint(task(**source)) == fingerprint(task(**source))
    with pytest.raises(UserError, match="`hub` extra"):
        load(**source, revision="v2")


def test_the_files_of_a_glob_are_subsets(tmp_path, load):
    for name in "set [1]/de/test.csv", "set [1]/fr/test.csv", "set [1]/fr/~$test.csv":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(QUIZ)
    samples = load("set [1]/*/*.csv")
    assert [(sample.id, sample.subset) for sample in samples] == list(enumerate(["de/test"] * 2 + ["fr/test"] * 2))
    assert {sample.subset for sample in load("set [1]/*/*.csv", subset="{{ file[:2] }}")} == {"de", "fr"}
    assert {sample.subset for sample in load("set [1]/de/test.csv")} == {""}
    with pytest.raises(UserError, match=r"matches '\*.tsv'"):
        load("set [1]/*.tsv")


def test_a_row_function_changes_drops_and_multiplies_rows(tmp_path, load):
    (tmp_path / "mine.py").write_text(
        "def expand(row):\n"
        "    made = [{'question': row['word'] * n, 'answer': n} for n in range(1, row['times'] + 1)]\n"
        "    return made[0] if len(made) == 1 else made or None\n"
    )
    rows = [{"word": "a", "times": 1}, {"word": "b", "times": 0}, {"word": "c", "times": 2}]
    samples = load(rows, row="mine.py:expand")
    assert [(sample.id, sample.messages[0]["content"]) for sample in samples] == [(0, "a"), (1, "c"), (2, "cc")]
    with pytest.raises(UserError, match=r"rows.jsonl, row 4: expand\(\) failed: KeyError: 'times'"):
        load([*rows, {"word": "d"}], row="mine.py:expand")


def test_a_row_function_may_give_any_kind_of_list(tmp_path, load):
    kinds = "('a', 'b'), {'b', 'a'}, numpy.array(['a', 'b']), ['a', pandas.NA, 'b']"
    source = f"import numpy, pandas\ndef f(row): return [row | dict(answer=answer) for answer in ({kinds})]"
    (tmp_path / "mine.py").write_text(source)
    assert [sample.target for sample in load([{"question": "q"}], row="mine.py:f")] == [["a", "b"]] * 4


def test_the_fingerprint_follows_every_file_that_samples_are_made_from(tmp_path, task):
    names = ["data/quiz.csv", "data/labels.txt", "shots.csv", "reader.py", "row.py", "tool.py"]
    (tmp_path / "data").mkdir()
    for name in names:
        (tmp_path / name).write_text("")
    functions = {"read": "reader.py:f", "row": "row.py:f", "functions": ["tool.py:f"]}
    made = task("data", files="*.csv", other_files="labels.txt", shots={"count": 1, "path": "shots.csv"}, **functions)
    before = fingerprint(made)
    for name in names:
        (tmp_path / name).write_text("")
    assert fingerprint(made) == before
    for name in names:
        (tmp_path / name).write_text("\n")
        after = fingerprint(made)
        assert after != before, name
        before = after


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "one of `path`, `url` and `hub`"),
        ({"path": ".", "hub": "a/b"}, "one of `path`, `url` and `hub`"),
        ({"path": "http://127.0.0.1/a.csv"}, "Give an address as `url`"),
        ({"url": "http://127.0.0.1/a.csv"}, "needs the file's hash"),
        ({"url": "file:///a.csv", "sha256": SHA256}, "starts with http"),
        ({"path": ".", "split": "dev"}, "only to a `hub` dataset"),
        ({"hub": "a/b", "files": "*.csv"}, "chosen by `config` and `split`"),
        ({"path": ".", "shots": {"count": 1, "split": "dev"}}, "Give `shots.path`"),
        ({"path": "."}, "is a folder. Say which of its files"),
    ],
)
def test_a_mistake_in_the_source_is_named(load, keys, message):
    with pytest.raises(UserError) as error:
        load(**keys)
    assert message in str(error.value)
