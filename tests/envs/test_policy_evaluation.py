import gymnasium as gym
import pytest
import sacrebleu

from mtgym.envs import evaluate_policy


class Recites:
    """Writes the next of its sentences in each episode."""

    def __init__(self, tokenizer, sentences):
        self.scripts = [[*tokenizer.encode(text), tokenizer.eos_id] for text in sentences]

    def reset(self):
        self.script = self.scripts.pop(0)

    def act(self, observation):
        return self.script[observation["prefix_length"][0]]


def test_each_sentence_is_played_once_and_scored_as_a_corpus(folder_task):
    env = gym.make("mtgym/Translation-v0", task=folder_task, pair="de-en", split="test")
    references = [each[0] for each in env.unwrapped.dataset.corpus.references]
    sentences = [references[0], "", "The dog here.", references[3], references[0]]
    policy = Recites(env.unwrapped.tokenizer, sentences)
    result = evaluate_policy(policy, env)
    assert (result.hypotheses, policy.scripts) == (sentences, [])
    assert result.scores.bleu == pytest.approx(sacrebleu.corpus_bleu(sentences, [references]).score)


def test_a_function_and_a_predictor_work_under_a_time_limit():
    env = gym.make("mtgym/Translation-v0", task="tiny", max_episode_steps=2)
    (cat,) = env.unwrapped.tokenizer.encode("cat")

    class Predictor:
        def predict(self, observation, deterministic=False):
            return cat * deterministic, None

    for policy in (lambda observation: cat, Predictor()):
        assert evaluate_policy(policy, env).hypotheses == ["cat cat"] * 3
