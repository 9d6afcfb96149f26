import pytest

from evalmake.errors import UserError


def test_a_replay_saved_by_excel_or_pandas_is_read(project):
    project.dataset("d", [{"question": "Where?", "answer": "Café"}])
    (project.folder / "r.csv").write_bytes("dataset;id;repeat;response\r\nd;0;0.0;Café\r\n".encode("cp1252"))
    project.models["m"] = {"replay": "r.csv", "encoding": "cp1252"}
    assert project.evaluate()
    assert project.value("d") == 1


def test_all_bad_rows_of_a_replay_are_named_before_another_model_is_paid(project, provider):
    project.sums(count=3)
    project.api(provider, "paid")
    (project.folder / "r.csv").write_text("dataset,id,repeat,response\nsums,0,x,1\nsums,1,0,2\nsums,2,0,#NAME?\n")
    project.models["m"] = {"replay": "r.csv"}
    with pytest.raises(UserError, match=r"(?s)row 2: .* whole numbers.*row 4: .* gives #NAME\?"):
        project.evaluate()
    assert not provider.calls
