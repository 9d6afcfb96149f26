"""A transformers model that is in memory, as in a training loop."""

import pandas as pd
import pytest
from tiny_models import save_tiny

import evalmake

ROWS = pd.DataFrame({"text": ["the sun is", "a cat", "12 and 3"], "next": ["up", "sat", "4"]})
SHARED = {"path": ROWS, "prompt": "{{ text }}", "target": "{{ next }}"}
DATASETS = {"write": SHARED | {"params": {"max_tokens": 6}}, "weigh": SHARED | {"method": "loglikelihood"}}


def replies(model):
    # With a function in the config, a checkpoint runs in this process too, which spares importing torch again.
    datasets = DATASETS | {"write": DATASETS["write"] | {"scorer": lambda response: len(response)}}
    samples = evalmake.load_samples(evalmake.evaluate({"models": {"m": model}, "datasets": datasets}))
    return list(samples["response"].dropna()), [each[0] for each in samples["loglikelihoods"].dropna()]


def state(model):
    modules = [
        (module, module.training, sorted(vars(module)), len(module._forward_hooks), len(module._forward_pre_hooks))
        for module in model.modules()
    ]
    weights = [(weight.tolist(), weight.requires_grad) for weight in model.parameters()]
    return (
        modules,
        weights,
        model.config.to_dict(),
        model.config._attn_implementation,
        model.generation_config.to_dict(),
    )


@pytest.mark.parametrize(("architecture", "with_lora"), [("gpt2", False), ("bloom", False), ("llama", True)])
def test_it_scores_as_its_checkpoint_does_and_training_goes_on(tmp_path, monkeypatch, architecture, with_lora):
    import torch
    import transformers

    monkeypatch.chdir(tmp_path)
    model = save_tiny("saved", architecture).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained("saved")
    if with_lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(target_modules=["q_proj", "v_proj"], lora_dropout=0.5))
    model.activation_checkpointing_enable()
    passes = []
    model.get_input_embeddings().register_forward_pre_hook(lambda *_: passes.append(1))
    loaded = {"local": model, "tokenizer": tokenizer, "revision": "step-0"}
    before = state(model)
    random_state = torch.get_rng_state()
    texts, likelihoods = replies(loaded)
    assert state(model) == before
    assert torch.equal(torch.get_rng_state(), random_state)

    saved_texts, saved_likelihoods = replies({"local": "saved", "gpus": 0})
    assert (texts, likelihoods) == (saved_texts, pytest.approx(saved_likelihoods, abs=1e-4))
    assert passes
    passes.clear()
    assert replies(loaded) == (texts, likelihoods)
    assert not passes

    tokens = torch.tensor([[5, 6, 7, 8]])
    model(input_ids=tokens, labels=tokens).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    assert replies(loaded)[1] != pytest.approx(likelihoods, abs=1e-4), "even if the revision was not changed"


def test_it_needs_a_revision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(evalmake.UserError, match="a name for its present weights"):
        replies(save_tiny("saved"))
