"""Local models get tools through their chat template, and their calls are read from what they write."""

import json
import random

import pytest
from msgspec.structs import replace
from tiny_models import TEMPLATE, ask, request, save_tiny

from evalmake.errors import UserError
from evalmake.models.backends.local.tool_template import template_messages
from evalmake.models.base import Stop
from evalmake.models.call_formats import CALL_FORMATS, parse_calls
from evalmake.models.tools import calling_message
from evalmake.records import Reply, Request, ToolCall

PROPERTIES = {"zip": {"type": "string"}, "days": {"type": "integer"}, "hourly": {"type": "boolean"}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"properties": PROPERTIES}}}]
ARGUMENTS = {"zip": "12345", "days": 2, "hourly": True}
WRITTEN = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
XML = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in ARGUMENTS.items())
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
RESPONSE_TEMPLATE = {
    "start_anchor": "bot:",
    "fields": {
        "content": {"content": "text"},
        "tool_calls": {
            "open": "<call>",
            "close": "</call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
    },
}


def read(call_format, text, **keys):
    return parse_calls(Reply(text=text, call_format=call_format, **keys), Request(tools=TOOLS))


@pytest.mark.parametrize(
    ("call_format", "text", "count", "said", "reasoning"),
    [
        ("hermes", f"Wait.\n<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}", 2, "Wait.", ""),
        ("hermes", f"<think>Hm.</think><tool_call>\n<function=weather>\n{XML}</function>\n</tool_call>", 1, "", "Hm."),
        ("mistral", f"[TOOL_CALLS] [{CALL}, {CALL}]", 2, "", ""),
        (
            "mistral",
            f"Wait.[TOOL_CALLS]weather[ARGS]{WRITTEN}[TOOL_CALLS]weather[CALL_ID]a[ARGS]{WRITTEN}",
            2,
            "Wait.",
            "",
        ),
        ("llama", CALL.replace("arguments", "parameters"), 1, "", ""),
        ("llama", f"<|python_tag|>{CALL}; {CALL}", 2, "", ""),
        (
            "harmony",
            f"{ANALYSIS}<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{WRITTEN}",
            1,
            "",
            "Hm.",
        ),
        ("harmony", f" to=functions.weather<|channel|>commentary json<|message|>{WRITTEN}<|call|>", 1, "", ""),
        (RESPONSE_TEMPLATE, f"Wait.<call>{CALL}</call>", 1, "Wait.", ""),
    ],
)
def test_calls_are_read_in_each_format(call_format, text, count, said, reasoning):
    reply = read(call_format, text)
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == [("weather", ARGUMENTS)] * count
    assert len({call.id for call in reply.tool_calls}) == count
    assert (reply.text, reply.reasoning) == (said, reasoning)


@pytest.mark.parametrize(
    ("call_format", "text", "outcome"),
    [
        ("hermes", f"<think>Perhaps\n<tool_call>{CALL}</tool_call>\nNo.\n</think>\nIt is sunny.", "ok"),
        ("hermes", f"<tool_call>{CALL}</tool_call><tool_call>{{", "truncated"),
        ("llama", '{"name": "Ada", "age": 36}', "ok"),
        ("harmony", f"{ANALYSIS}<|channel|>final<|message|>Send it to=functions.weather", "ok"),
        ("", f"<tool_call>{CALL}</tool_call>", "ok"),
    ],
)
def test_drafts_cut_off_replies_and_plain_answers_make_no_call(call_format, text, outcome):
    reply = read(call_format, text, outcome=outcome)
    assert (reply.text, reply.tool_calls) == (text, [])


@pytest.mark.parametrize(
    ("call_format", "form"),
    [
        ("hermes", "<tool_call>{}</tool_call>"),
        ("mistral", "[TOOL_CALLS]{}"),
        ("llama", "{}"),
        (RESPONSE_TEMPLATE, "<call>{}</call>"),
    ],
)
def test_a_broken_call_is_still_a_call_so_that_the_model_is_told(call_format, form):
    [call] = read(call_format, form.format(CALL[:-3])).tool_calls
    assert call.name == "weather"
    assert CALL[:-3] in call.arguments


def test_whatever_a_model_writes_can_be_read_and_shown_to_it_again():
    pieces = ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "<|python_tag|>", "<|message|>", "<|start|>"]
    pieces += ["<call>", "</call>", "<function=f>", XML, " to=f", CALL, CALL[:30], "[", "]", "1", "null", '"x"', "{}"]
    draw = random.Random(0)
    for _ in range(500):
        text = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
        for call_format in [*CALL_FORMATS, RESPONSE_TEMPLATE]:
            [message] = template_messages([calling_message(read(call_format, text))], call_format)
            assert all(isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", []))


def test_a_template_that_takes_one_call_at_a_time_gets_each_before_its_result():
    calls = [ToolCall(name, name, "{}") for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": "done"} for name in "ab"]
    messages = template_messages([calling_message(Reply(tool_calls=calls)), *results], "llama")
    assert [message["role"] for message in messages] == ["assistant", "tool"] * 2
    for name, calling, result in zip("ab", messages[::2], messages[1::2], strict=True):
        [call] = calling["tool_calls"]
        assert (call["function"]["name"], result["name"], result["tool_call_id"]) == (name, name, call["id"])
        assert len(call["id"]) == 9


def tool_template(opening, closing):
    return (
        "{% for tool in tools %}{{ tool.function.name }}:{% endfor %}{% for m in messages %}"
        "{{ 'bot' if m.role == 'assistant' else m.role }}:{{ m.content }}{% for call in m.tool_calls %}"
        f"{opening}{{{{ call.function | tojson }}}}{closing}"
        "{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}bot:{% endif %}"
    )


def save_caller(folder, opening, closing, **tokenizer_keys):
    """A model that writes one call after a question, and `sun` once the prompt holds the call's result."""
    import transformers

    save_tiny(folder, template=tool_template(opening, closing), vocab_size=100, max_position_embeddings=400)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **tokenizer_keys)
    tokenizer.add_tokens([opening + CALL + closing])
    tokenizer.save_pretrained(folder)
    call, answer = tokenizer.convert_tokens_to_ids([opening + CALL + closing, "sun"])

    def next_token(sequence):
        prompt = tokenizer.decode(sequence.prompt_ids.tolist())
        assert prompt.startswith("weather:")
        if sequence.output_ids:
            return tokenizer.eos_token_id
        return answer if CALL in prompt and "tool:2 days in 12345" in prompt else call

    return lambda logits, sequences: list(map(next_token, sequences))


@pytest.mark.parametrize(
    ("opening", "closing", "keys"),
    [("<tool_call>", "</tool_call>", {}), ("<call>", "</call>", {"response_template": RESPONSE_TEMPLATE})],
)
def test_a_local_model_calls_a_function_and_sees_its_result(project, monkeypatch, opening, closing, keys):
    sample = save_caller(project.folder / "ckpt", opening, closing, **keys)
    monkeypatch.setattr("evalmake.models.backends.local.sampler.sample", sample)
    source = 'def weather(zip: str, days: int, hourly: bool):\n    """Look."""\n    return f"{days} days in {zip}"\n'
    (project.folder / "tools.py").write_text(source)
    project.models["m"] = {"local": "./ckpt"}
    project.dataset("d", [{"question": "Rain?", "answer": "sun"}], functions=["tools.py:weather"], scorer="exact")
    assert project.evaluate()
    assert project.value("d") == 1
    [prediction] = project.predictions("d")
    assert [call["arguments"] for call in prediction["tool_calls"]] == [WRITTEN]
    stored = [path.read_text() for path in project.folder.glob("store/models/*/replies/*")]
    assert opening in "".join(stored)


@pytest.mark.parametrize(
    ("keys", "words"), [({}, "no place for tools"), ({"chat_template": False}, "chat_template: false")]
)
def test_a_model_without_tools_in_its_template_is_refused_before_the_run(project, keys, words):
    save_tiny(project.folder / "ckpt", template=TEMPLATE)
    project.models["m"] = {"local": "./ckpt", **keys}
    project.dataset("d", [{"question": "Rain?", "answer": "sun"}], tools=TOOLS, scorer="exact")
    with pytest.raises(UserError, match=words):
        project.evaluate()


def test_a_model_whose_calls_cannot_be_read_is_refused_and_not_scored_0(tmp_path):
    save_tiny(tmp_path, template=tool_template("<call>", "</call>"))
    [error] = ask(tmp_path, [replace(request("a"), tools=TOOLS)])
    assert isinstance(error, Stop)
    assert "response_template" in str(error)
