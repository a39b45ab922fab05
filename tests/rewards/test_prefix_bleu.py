import gymnasium as gym
import numpy as np
import pytest
import sacrebleu

from mtgym.rewards import make_reward

PAIRS = [
    ("eins", "A cat, 3.5 cats &amp; a hat."),
    ("zwei", "The <b> bear's 1-2 hats\tfit.", "The bär's hat.", "A hat"),
    ("drei", "A cat €3, a\xa0hat"),
]


@pytest.mark.parametrize("tokenizer", ["words", "subwords:320"])
@pytest.mark.parametrize("reward", ["bleu", "bleu(lowercase=true)", "bleu(tokenize=char)"])
def test_the_potential_is_sacrebleus_score_of_the_prefix(tmp_path, tokenizer, reward):
    rows = [("source", "ref1", "ref2", "ref3", "ref4"), *PAIRS]
    (tmp_path / "train.tsv").write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    options = {"task": tmp_path, "tokenizer": tokenizer, "reward": reward, "max_length": 40}
    envs = gym.make_vec("mtgym/Translation-v0", 30, shaping="potential", **options)
    index = np.arange(30) % 3
    envs.reset(options={"index": index})
    references = [envs.dataset.corpus.references[i] for i in index]
    rng = np.random.default_rng(0)
    actions = np.array([np.resize(envs.tokenizer.encode(each[0]), 16) for each in references])
    noise = rng.choice([0, 1, *range(3, envs.tokenizer.vocab_size)], actions.shape)
    actions = np.where(rng.random(actions.shape) < 0.1, noise, actions)
    actions[:3, 0] = 0

    theirs = sacrebleu.BLEU(
        lowercase="lower" in reward,
        tokenize="char" if "char" in reward else "13a",
        effective_order=True,
    )
    for t in range(actions.shape[1]):
        envs.step(actions[:, t])
        prefixes = [envs.tokenizer.decode(row) for row in actions[:, : t + 1].tolist()]
        expected = [each.score / 100 for each in map(theirs.sentence_score, prefixes, references)]
        potential = envs.save_state().potential
        assert potential == pytest.approx(expected, abs=1e-12)
        assert (potential == make_reward(reward).score(prefixes, prefixes, references)).all()
    assert potential.max() > 0.5
