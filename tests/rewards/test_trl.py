import pytest
import sacrebleu

from mtgym import MtgymError
from mtgym.rewards import from_trl, make_reward, to_trl
from mtgym.rewards.base import needs_references

ROWS = {"source": ["un gato", "gato negro"], "reference": ["a cat", "black cat"]}


def test_real_trl_is_paid_sacrebleus_score(tmp_path):
    import datasets
    import transformers
    import trl.rewards
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<end>", "a", "black", "cat", "un", "gato", "negro"]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<end>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>"
    )
    transformers.set_seed(0)
    shape = transformers.GPT2Config(
        vocab_size=7, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    expected = []

    def oracle(completions, reference, **columns):
        pairs = zip(completions, reference, strict=True)
        expected.extend(sacrebleu.sentence_chrf(y, [r]).score / 100 for y, r in pairs)
        return [0.0] * len(completions)

    trainer = trl.GRPOTrainer(
        transformers.GPT2LMHeadModel(shape),
        reward_funcs=[to_trl("chrf"), oracle],
        args=trl.GRPOConfig(
            str(tmp_path),
            max_steps=1,
            logging_steps=1,
            per_device_train_batch_size=8,
            num_generations=4,
            max_completion_length=4,
            use_cpu=True,
            bf16=False,
            report_to="none",
            save_strategy="no",
        ),
        train_dataset=datasets.Dataset.from_dict(ROWS | {"prompt": ROWS["source"]}),
        processing_class=tokenizer,
    )
    trainer.train()
    assert len(expected) == 8 and len(set(expected)) > 2
    assert trainer.state.log_history[0]["rewards/chrf/mean"] == pytest.approx(sum(expected) / 8)

    # One of TRL's own, which reads conversations.
    thinks = from_trl(trl.rewards.think_format_reward, chat=True)
    assert thinks.score(["x", "x"], ["<think>a</think>b", "b"], [(), ()]).tolist() == [1, 0]


def test_conversations_columns_and_several_references():
    said = [[{"role": "assistant", "content": text}] for text in (" a cat\n", "cat")]
    paid = to_trl("chrf - 0.1*length", reference="gold")(
        prompts=["?", "?"], completions=said, gold=[["no", "a cat"], "cat"], trainer_state=None
    )
    assert paid == pytest.approx([0.8, 0.9])
    with pytest.raises(MtgymError, match="no column 'reference'"):
        to_trl("bleu")(prompts=["?"], completions=["a"])
    gap = to_trl(lambda x, y, references: len(x) - len(y))
    assert gap(prompts=["Translate: uno"], completions=["a"], source=["uno"]) == [2]
    with pytest.raises(MtgymError, match="no column 'source'"):
        gap(prompts=["Translate: uno"], completions=["a"])


def test_a_function_in_trls_convention_is_a_reward(tmp_path):
    (tmp_path / "theirs.py").write_text(
        "def exact(completions, reference, **kwargs):\n"
        "    return [float(a == b) for a, b in zip(completions, reference)]\n"
    )
    given = ROWS["source"], ["a cat", "cat"], [[each] for each in ROWS["reference"]]
    reward = make_reward(f"{tmp_path}/theirs.py:exact")
    assert (reward.score(*given).tolist(), needs_references(reward)) == ([1, 0], True)

    async def sizes(prompts, completions, solution):
        return [len(x) + len(y) for x, y in zip(prompts, solution, strict=True)]

    reward = from_trl(sizes, prompt="{a} {source}", reference="solution")
    assert reward.score(*given).tolist() == [4 + 7 + 5, 4 + 10 + 9]


def test_no_verdict_gives_no_advantage_even_under_a_penalty():
    def penalty(completions, **columns):
        return [None if each == "?" else -len(each) for each in completions]

    paid = make_reward(penalty).score(list("xxxyy"), ["a", "abc", "?", "?", "abcde"], [()] * 5)
    assert paid.tolist() == [-1, -3, -2, -5, -5]


def test_an_empty_translation_does_not_decide_the_format():
    def full_stop(completions, **columns):
        return [float(each[-1] == ".") for each in completions]

    def content(completions, **columns):
        return [len(each[0]["content"]) for each in completions]

    given = ["x", "x"], ["", "a."], [(), ()]
    assert from_trl(content).score(*given).tolist() == [0, 2]
    with pytest.raises(MtgymError, match="IndexError"):
        from_trl(full_stop).feedback(*given)
