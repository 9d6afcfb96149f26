"""A password inside any environment variable is a credential."""

import pytest

from evalmake.secrets import add_credential, redact, redacted


@pytest.fixture
def set_variable(monkeypatch):
    def set_variable(value):
        monkeypatch.setenv("DATABASE_URL", value)
        add_credential()  # Reads the environment again.

    return set_variable


@pytest.mark.parametrize("password", ["hunter2", "Zq8xW3vB7nM1kL5p", "p@ss/w0rd!x"])
@pytest.mark.parametrize(
    "form",
    [
        "postgres://u:{}@host:5432/db",
        "redis://:{}@host",
        "amqp://a:b@one,amqp://me@example.com:{}@two",
        "u:{}@tcp(host:3306)/db",
        "Server=db;User Id=sa;Password={};Encrypt=true",
        "Driver=x;PWD={{{}}}",
        "host=db password={} user=u",
        "host=db password='{}'",
        "jdbc:postgresql://host/db?user=u&password={}&ssl=true",
    ],
)
def test_a_password_in_a_connection_string_is_redacted(set_variable, form, password):
    value = form.format(password)
    set_variable(value)
    assert password not in redact(f"cannot connect to {value}")
    assert redact(f"wrong password '{password}'") == "wrong password '[secret]'"


def test_an_escaped_password_a_short_one_and_a_token_are_redacted(set_variable):
    set_variable("a://u:p%40ss1@h b://v:xy@h https://ghp_a1b2c3d4e5f6g7h8i9j0@h AccountKey=Zq8xW3vB7nM1kL5p==;")
    text = "p@ss1 b://v:xy@h ghp_a1b2c3d4e5f6g7h8i9j0 Zq8xW3vB7nM1kL5p=="
    assert redact(text) == "[secret] b://[secret]@h [secret] [secret]"


def test_what_is_no_password_is_left_alone(set_variable):
    set_variable("postgres://postgres:postgres@db http://host:8080/a@b sort_key=created_at a://u:banana@h")
    text = "postgres 8080/a created_at"
    assert redact(text) == text
    assert redacted({"response": "banana"}) == {"response": "banana"}


def test_a_scorers_error_puts_no_password_in_any_file(project, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://u:hunter2pw@host/db")
    (project.folder / "s.py").write_text("import os\ndef f(response): raise OSError(os.environ['DATABASE_URL'])")
    project.sums(count=1, scorer="s.py:f")
    project.replay("sums", ["1"])
    project.evaluate()
    written = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert b"@host/db" in written
    assert b"hunter2pw" not in written
