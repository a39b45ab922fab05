import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from mtgym import MtgymError
from mtgym.judges.models import SentenceEncoder
from mtgym.metrics import make_metric
from mtgym.rewards import RewardError, make_reward
from mtgym.training import RunSettings, load_method, train

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [*SPECIAL, "a", "black", "cat", "sleeps", "un", "gato", "negro", "duerme"]
SOURCES = ["un gato negro duerme", "gato", "gato"]
HYPOTHESES = ["a cat", "a black cat sleeps sleeps", ""]
REFERENCES = [["a black cat sleeps", "a cat"], ["cat"], ["cat"]]


def saved(folder, kind, **options):
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        num_hidden_layers=1,
        max_position_embeddings=16,
        initializer_range=0.5,
        **shape | options,
    )
    model = kind(config).eval()
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(WORDS)})
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return lambda *texts: model(**tokenizer(*([text] for text in texts), return_tensors="pt"))


@torch.no_grad()
def test_similarity_is_the_cosine_of_each_sentences_own_embedding(tmp_path):
    run = saved(tmp_path, transformers.BertModel)

    def cosine(a, b, pool=lambda states: states.mean(dim=0)):
        first, second = (pool(run(text).last_hidden_state[0]) for text in (a, b))
        return torch.cosine_similarity(first, second, dim=0).item()

    nearest = [
        max(cosine(y, r) for r in each) for y, each in zip(HYPOTHESES, REFERENCES, strict=True)
    ]
    found = make_reward(f"2*similarity({tmp_path})").score(SOURCES, HYPOTHESES, REFERENCES)
    assert found / 2 == pytest.approx(nearest, abs=1e-5)
    metric = make_metric(f"similarity(hf:{tmp_path}, against=source)")
    score = metric.corpus_score(HYPOTHESES, [()] * 3, sources=SOURCES)
    assert score == pytest.approx(sum(map(cosine, SOURCES, HYPOTHESES)) / 3, abs=1e-5)
    assert metric.corpus_score(["cat " * 99], [()], sources=["cat " * 14]) == pytest.approx(1)
    with pytest.raises(MtgymError, match="no sources"):
        metric.corpus_score(HYPOTHESES, REFERENCES)

    # As LaBSE is laid out: the first token's state, through a further layer.
    folder, layer = shutil.copytree(tmp_path, tmp_path / "my model"), torch.nn.Linear(8, 5)
    configs = {
        "Pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        "Dense": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, config in configs.items():
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps(config))
    modules = [{"type": f"sentence_transformers.models.{name}", "path": name} for name in configs]
    (folder / "modules.json").write_text(json.dumps(modules))
    weights = layer.state_dict(prefix="linear.")
    safetensors.torch.save_file(weights, folder / "Dense/model.safetensors")
    reward = make_reward(f"similarity('{folder}', against=source)")
    pairs = zip(SOURCES, HYPOTHESES, strict=True)
    expected = [cosine(x, y, lambda states: layer(states[0]).tanh()) for x, y in pairs]
    assert reward.score(SOURCES, HYPOTHESES, REFERENCES) == pytest.approx(expected, abs=1e-5)


@torch.no_grad()
def test_scorer_gives_a_regressions_value_or_a_classs_probability(tmp_path):
    kind = transformers.BertForSequenceClassification
    run = saved(tmp_path / "one", kind, num_labels=1)
    expected = [run(x, y).logits.item() for x, y in zip(SOURCES, HYPOTHESES, strict=True)]
    found = make_reward(f"scorer({tmp_path}/one)").score(SOURCES, HYPOTHESES, [()] * 3)
    assert found == pytest.approx(expected, abs=1e-5)

    run = saved(tmp_path / "three", kind, id2label={0: "bad", 1: "Good", 2: "odd"})
    expected = [run(y).logits.softmax(dim=-1)[0, 1].item() for y in HYPOTHESES]
    reward = make_reward(f"scorer({tmp_path}/three, against=none, label=good)")
    assert reward.score(SOURCES, HYPOTHESES, REFERENCES) == pytest.approx(expected, abs=1e-5)

    saved(tmp_path / "headless", transformers.BertModel)
    for text, message in [
        (f"scorer({tmp_path}/three)", "label=NAME"),
        (f"scorer({tmp_path}/headless)", "would be random"),
        (f"scorer({tmp_path}/absent)", "not a model's folder"),
        (f"similarity({tmp_path}/one, against=none)", "reference, source"),
        ("similarity", "needs a model"),
    ]:
        with pytest.raises(MtgymError, match=message):
            make_reward(text)


@torch.no_grad()
@pytest.mark.parametrize(("model_pad", "tokenizer_pad"), [(None, None), (0, None), (0, "[MASK]")])
def test_a_causal_heads_value_is_the_same_in_any_batch(tmp_path, model_pad, tokenizer_pad):
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="[SEP]", pad_token=tokenizer_pad
    )
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(WORDS), n_embd=8, n_layer=1, n_head=1, num_labels=1, initializer_range=0.5
    )
    config.pad_token_id = model_pad
    model = transformers.GPT2ForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    alone = [
        tokenizer([text or tokenizer_pad or "[SEP]"], return_tensors="pt") for text in HYPOTHESES
    ]
    expected = [model(**inputs).logits.item() for inputs in alone]
    reward = make_reward(f"scorer({tmp_path}, against=none)")
    assert reward.score(SOURCES, HYPOTHESES, REFERENCES) == pytest.approx(expected, abs=1e-5)
    assert reward.score(["gato"], [""], [()]) == pytest.approx(expected[-1:], abs=1e-5)


@torch.no_grad()
def test_long_text_is_cut_to_the_positions_that_the_model_has(tmp_path):
    """RoBERTa's first positions are reserved, and this tokenizer states no limit."""
    saved(tmp_path, transformers.BertModel)
    shape = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.RobertaConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, max_position_embeddings=16, **shape
    )
    for _ in range(2):  # a model that is saved again is read again
        model = transformers.RobertaForSequenceClassification(config).eval()
        model.save_pretrained(tmp_path)
        ids = torch.tensor([[2, *[WORDS.index("cat")] * 12, 3]])
        expected = model(ids).logits.softmax(dim=-1)[0, 1].item()
        found = make_reward(f"scorer({tmp_path}, against=none)").score([""], ["cat " * 99], [()])
        assert found == pytest.approx([expected], abs=1e-7)


@pytest.mark.parametrize(
    ("text", "other", "published"),
    [
        (  # from the quickstart of sentence-transformers
            "similarity(sentence-transformers/all-MiniLM-L6-v2)",
            "The weather is lovely today.",
            {"It's so sunny outside!": 0.6660, "He drove to the stadium.": 0.1046},
        ),
        (  # from the model's card
            "scorer(cross-encoder/ms-marco-MiniLM-L6-v2)",
            "How many people live in Berlin?",
            {"Berlin is well known for its museums.": -4.320078},
        ),
    ],
    ids=["similarity", "scorer"],
)
def test_real_models_give_their_published_scores(text, other, published):
    try:
        for file in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(text.partition("(")[2][:-1], file, etag_timeout=10)
    except OSError as error:
        pytest.skip(f"The hub cannot be reached: {error}")
    count = len(published)
    found = make_reward(text).score([other] * count, list(published), [[other]] * count)
    assert found == pytest.approx(list(published.values()), abs=1e-4)


def test_a_run_embeds_once_for_each_rollout_on_its_own_device(tmp_path, monkeypatch):
    saved(tmp_path / "model", transformers.BertModel)
    calls, embed = [], SentenceEncoder.embed
    monkeypatch.setattr(SentenceEncoder, "embed", lambda *given: calls.append(1) or embed(*given))
    reward = f"similarity({tmp_path}/model)"
    settings = RunSettings(task="tiny", reward=f"bleu + {reward}", steps=3, evaluations=1)
    train(load_method("rloo")(batch_size=3), tmp_path / "run", settings)
    assert len(calls) == 3 + 2  # and one for each evaluation
    if not torch.cuda.is_available():
        with pytest.raises(MtgymError, match="needs a GPU"):
            make_reward(f"noisy({reward})", {"device": "cuda"})


def test_the_example_reaches_a_scorer_in_another_process(tmp_path, monkeypatch):
    """A stand-in has the three calls of COMET's that the example makes."""
    (tmp_path / "comet.py").write_text(
        "import sys, types\n"
        "assert 'mtgym' not in sys.modules\n"
        "download_model = print\n"
        "def predict(rows, **options):\n"
        "    print('a progress bar')\n"
        "    scores = [len(row['src'] + row['ref']) / len(row['mt']) for row in rows]\n"
        "    return types.SimpleNamespace(scores=scores)\n"
        "def load_from_checkpoint(path):\n"
        "    return sys.modules[__name__]\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("COMET_PYTHON", sys.executable)
    reward = make_reward(f"{Path(__file__).parents[2]}/examples/comet_reward.py:comet")
    assert reward.score(["añ\n", "b"], ["xy", "x"], [["r"], ["rr"]]).tolist() == [2, 3]
    with pytest.raises(RewardError, match="stopped with status 1"):
        reward.score(["a"], [""], [["r"]])
