import json
import re

import pytest
from aiohttp import web
from provider import answer, completion, error

from evalmake.errors import UserError
from evalmake.models.backends.api.batches.queue import Batches


@pytest.mark.parametrize("complaint", ["maximum context length is 1024", "max_tokens cannot be greater than 1024"])
def test_completions_get_plain_text_and_a_length_that_fits(project, provider, complaint):
    project.sums(count=4, system="Add.")
    project.api(provider, api="completions", params={"stop": "\n"})

    def script(call):
        if call.body["max_tokens"] > 1000:
            return error(400, complaint)
        return {"choices": [{"text": answer(call.prompt), "finish_reason": "stop"}]}

    provider.script = script
    assert project.evaluate()
    assert project.value() == 0.75
    assert provider.calls[0].request.path == "/v1/completions"
    assert (provider.calls[0].body["prompt"][:12], provider.calls[0].body["stop"]) == ("Add.\n\nWhat i", "\n")


@pytest.mark.parametrize("text", ["<think>a\n\nb</think>8\n\n9", "\n\n8\n\n9"])
def test_a_stop_string_that_fired_before_the_answer_is_withheld(project, provider, text):
    project.sums(count=3, start=8)
    project.api(provider, api="completions", params={"stop": ["\n\n"]}, max_workers=1)
    provider.script = lambda call: {"choices": [{"text": text.partition("\n\n")[0] if "stop" in call.body else text}]}
    project.evaluate()
    assert [row["response"].strip() for row in project.predictions()] == ["8"] * 3
    assert len(provider.calls) == 4


@pytest.mark.parametrize(
    ("prompt", "stop"),
    [
        ("{{ question }}", ["\n\n"]),
        ("The {{ question }}", ["\n\n"]),
        ("Q: {{ question }}\nA:", ["\n\nQ:"]),
        ("Add these up.\n\nSum: {{ question }}\n\nThink step by step.", ["\n\nAdd these up.", "\n\nSum:"]),
    ],
)
def test_a_base_model_is_not_scored_on_a_question_that_it_invents(project, provider, prompt, stop):
    project.sums(count=4, prompt=prompt, shots=2)
    model = project.api(provider, api="completions")
    invented = prompt.replace("{{ question }}", "What is 3 + 4?")
    provider.script = lambda call: {
        "choices": [{"text": f" {answer(call.prompt)}\n\n{invented}\nThe answer is 7.", "finish_reason": "length"}]
    }
    assert project.evaluate()
    assert (project.value(), project.row()["truncated"], provider.calls[0].body["stop"]) == (0.75, "0", stop)
    model["params"] = {"stop": None}
    assert project.evaluate()
    assert (project.row()["truncated"], "stop" in provider.calls[-1].body) == ("4", False)


def test_the_responses_api(project, provider):
    project.sums(count=4)
    project.api(provider, api="responses", params={"max_tokens": 50})

    def script(call):
        output = [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]}]
        if "+ 1?" in call.prompt:
            return {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": output}
        output.append({"type": "message", "content": [{"type": "output_text", "text": answer(call.prompt)}]})
        return {
            "status": "completed",
            "error": None,
            "output": output,
            "usage": {"input_tokens": 3, "output_tokens": 2},
        }

    provider.script = script
    assert project.evaluate()
    assert (project.value(), project.row()["truncated"], project.predictions()[0]["reasoning"]) == (0.5, "1", "hm")
    assert provider.calls[0].body | {"store": False, "max_output_tokens": 50} == provider.calls[0].body


def test_the_responses_api_leaves_a_tools_optional_arguments_optional(project, provider):
    tool = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
    project.sums(count=1, tools=[tool])
    project.api(provider, api="responses")
    provider.script = lambda call: {"output": []}
    project.evaluate()
    assert provider.calls[0].body["tools"][0]["strict"] is False


class BatchApi:
    def __init__(self, provider):
        self.files, self.batches, self.billed = {}, [], []
        self.expire_after, self.lose_response, self.most, self.in_progress = None, False, 99, False
        provider.routes = {
            "POST /v1/files": self.upload,
            "GET /v1/files/": self.content,
            "POST /v1/batches": self.create,
            "GET /v1/batches$": self.listing,
            "GET /v1/batches/": self.retrieve,
        }

    def keep(self, rows):
        self.files[name := f"file-{len(self.files)}"] = rows
        return name if rows else None

    async def upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        return web.json_response({"id": self.keep([json.loads(line) for line in form["file"].file])})

    async def content(self, request):
        return web.Response(text="".join(json.dumps(row) + "\n" for row in self.files[request.path.split("/")[3]]))

    async def create(self, request):
        file = (await request.json())["input_file_id"]
        if len(self.files[file]) > self.most:
            self.batches.append({"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded"}]}})
            return web.json_response({"id": str(len(self.batches) - 1)})
        done, failed = [], []
        for number, row in enumerate(self.files[file]):
            prompt = row["body"]["messages"][-1]["content"]
            if self.expire_after and number >= self.expire_after:
                failed.append({"custom_id": row["custom_id"], "response": None, "error": {"code": "batch_expired"}})
            elif "+ 0?" in prompt:
                body = {"error": {"code": "context_length_exceeded"}}
                failed.append({"custom_id": row["custom_id"], "response": {"status_code": 400, "body": body}})
            else:
                self.billed.append(prompt)
                body = completion(answer(prompt))
                done.insert(0, {"custom_id": row["custom_id"], "response": {"status_code": 200, "body": body}})
        batch = {
            "id": str(len(self.batches)),
            "input_file_id": file,
            "status": "expired" if self.expire_after else "completed",
        }
        self.batches.append(batch | {"output_file_id": self.keep(done), "error_file_id": self.keep(failed)})
        lose, self.lose_response, self.expire_after = self.lose_response, False, None
        return error(502) if lose else web.json_response(batch)

    async def listing(self, request):
        return web.json_response({"data": self.batches, "has_more": False})

    async def retrieve(self, request):
        if self.in_progress:
            self.in_progress = False
            return web.json_response({"status": "in_progress"})
        return web.json_response(self.batches[int(request.path.split("/")[3])])


@pytest.mark.parametrize("mishap", [{"in_progress": True}, {"expire_after": 5}, {"lose_response": True}])
def test_a_batch_bills_each_reply_once_at_half_price(project, provider, mishap):
    api = BatchApi(provider)
    vars(api).update(mishap)
    project.sums("a")
    project.sums("b")
    project.api(provider, batch=True, price={"input": 1e6, "output": 2e6})
    assert project.evaluate()
    assert (project.value("a"), project.value("b"), project.row("a")["too_long"]) == (0.75, 0.75, "1")
    assert (len(api.billed), len(api.batches)) == (14, 1 + ("expire_after" in mishap))
    assert float(project.table("usage.csv")[0]["cost"]) == 7 * (10 + 2 * 5) / 2
    assert not list(project.folder.glob("store/models/*/batches/*"))


def die_while_polling(project, provider, monkeypatch, batch):
    """Leaves the batches' records as a kill would, since the job does not get to tidy them."""

    async def locked_out(request):
        return error(401)

    with monkeypatch.context() as patch:
        patch.setattr(Batches, "close", lambda self, journaled: None)
        patch.setattr(provider, "routes", {f"GET /v1/batches/{batch}": locked_out} | provider.routes)
        assert not project.evaluate()


def test_a_restart_collects_the_batch_and_keeps_what_it_does_not_need_yet(project, provider, monkeypatch):
    api = BatchApi(provider)
    dataset = project.sums()
    project.api(provider, batch=True)
    die_while_polling(project, provider, monkeypatch, batch=0)
    dataset["limit"] = 3
    assert project.evaluate()
    dataset["limit"] = 8
    assert project.evaluate()
    assert (project.value(), len(api.batches)) == (0.75, 1)


def test_a_kill_while_an_expired_batchs_rest_is_out_pays_for_nothing_twice(project, provider, monkeypatch):
    api = BatchApi(provider)
    api.expire_after = 5
    project.sums()
    project.api(provider, batch=True)
    die_while_polling(project, provider, monkeypatch, batch=1)
    assert project.evaluate()
    assert (len(api.billed), len(api.batches)) == (7, 2)


@pytest.mark.parametrize(("most", "billed"), [(3, 7), (0, 0)])
def test_a_batch_is_halved_until_the_accounts_queue_takes_it_and_is_not_paced(project, provider, most, billed):
    api = BatchApi(provider)
    api.most = most
    project.sums()
    project.api(provider, batch=True, rpm=1, retries=0)
    assert project.evaluate() == bool(billed)
    assert len(api.billed) == billed
    assert billed or "token_limit_exceeded" in project.status()["error"]


def echoing(split):
    """A server on which a token's log-probability is minus its length."""

    def script(call):
        prompt = call.body["prompt"]
        tokens = [*(split(prompt) if isinstance(prompt, str) else ["x"] * len(prompt)), " next"]
        logprobs = [None, *(-len(token) for token in tokens[1:])]
        tops = [None, *({"best": -3} for _ in tokens[1:])]
        return {"choices": [{"logprobs": {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": tops}}]}

    return script


def quiz(project, prompt, options):
    rows = [{"question": prompt, "options": options, "answer": "A"}]
    return project.dataset("quiz", rows, choices="options", method="loglikelihood")


@pytest.mark.parametrize(
    ("split", "prompt", "expected"),
    [
        (lambda text: re.findall(r" ?\S+| ", text), "Pick:", [-3, -9]),
        (lambda text: re.findall(r" ?\S+| ", text), "Pick: ", [-4, -10]),
        (lambda text: re.findall(r": no| ?\w+|.", text), "Pick:", [-4, -9]),
        (lambda text: [t.replace(" ", "Ġ") for t in re.findall(r" ?\S+", text)], "Pick:", [-3, -9]),
    ],
    ids=["plain", "trailing space", "token across the join", "tokens that do not spell the text"],
)
def test_exactly_the_continuations_tokens_are_summed(project, provider, split, prompt, expected):
    quiz(project, prompt, ["no", "yes café"])
    project.api(provider)
    provider.script = echoing(split)
    assert project.evaluate()
    assert project.predictions("quiz")[0]["loglikelihoods"] == expected
    assert (project.value("quiz"), project.row("quiz")["method"]) == (1, "loglikelihood")


@pytest.mark.parametrize(
    "response",
    [
        lambda: error(404),
        lambda: error(400, "echo is not supported"),
        lambda: {"choices": [{"text": "x", "logprobs": None}]},
        lambda: {"choices": [{"logprobs": {"tokens": ["x"], "token_logprobs": [-1.0]}}]},
        lambda: {"choices": [{"logprobs": {"content": [{"token": "x", "logprob": -1.0}]}}]},
    ],
)
def test_a_server_that_cannot_echo_is_found_by_one_probe(project, provider, response):
    project.sums()
    quiz(project, "Pick:", ["a", "b"])
    project.api(provider)
    provider.script = lambda call: response()
    assert not project.evaluate()
    assert "`method: generate`" in project.status("quiz")["error"]
    assert len(provider.calls) == 1


@pytest.mark.xdist_group("torch")  # The tokenizer imports it.
def test_a_long_document_is_scored_in_windows_that_count_each_token_once(project, provider):
    project.dataset("book", [{"question": " the" * 50}], method="perplexity", target=None)
    project.api(provider, tokenizer="openai-community/gpt2", context_length=16)
    provider.script = echoing(lambda text: re.findall(r" ?\S+", text))
    assert project.evaluate()
    assert project.predictions("book")[0]["loglikelihoods"] == [-50]
    assert [len(call.body["prompt"]) for call in provider.calls[1:]] == [15] * 4


def test_a_line_break_that_opens_a_weighed_target_is_weighed_too(project, provider):
    project.dataset("d", [{"question": "the", "answer": "\n\nend"}], method="loglikelihood")
    project.api(provider)
    provider.script = echoing(list)
    project.evaluate()
    assert provider.calls[-1].prompt == "the \n\nend"


@pytest.mark.parametrize("response", [["7", "1000"], completion("1000")])
def test_a_replayed_list_or_object_is_not_graded_as_its_spelling(project, response):
    project.sums(count=1)
    project.replay("sums", [{"id": 0, "response": response}])
    with pytest.raises(UserError, match="the reply's text alone"):
        project.evaluate()
