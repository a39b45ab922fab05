"""The work that `scale` measures. Each runs in a process of its own, and imports what it needs."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.speed.folders import PAIR, multi30k
from mtgym.data import Dataset
from mtgym.data.tokenizers.words import WordTokenizer

Work = Callable[[], object]
Prepare = Callable[[int, Path], Work]
"""Given a size and an empty folder, it makes the inputs, which is not measured."""
LongRun = Callable[[Callable[[int], None]], None]
"""It reports the episodes so far, again and again."""

EPISODES = 1_000_000


def corpus(pairs: int, folder: Path) -> Work:
    """Multi30k, and copies of it whose long words have another ending, so the vocabulary grows."""
    train = multi30k().split("train")
    sides = train.sources, [each[0] for each in train.references]
    for language, lines in zip(PAIR.split("-"), sides, strict=True):
        with (folder / f"train.{language}").open("w", encoding="utf-8") as file:
            for number in range(pairs):
                copy, line = divmod(number, len(lines))
                ending = " abcdefghi"[copy].strip()
                print(*(word + ending * (len(word) > 6) for word in lines[line].split()), file=file)
    return lambda: gym.make("mtgym/Translation-v0", task=folder, pair=PAIR).reset(seed=0)


def environments(rows: int, _: Path) -> Work:
    def work() -> None:
        envs = gym.make_vec("mtgym/Translation-v0", rows, split="dev", shaping="potential")
        step = _noisy_references(envs)
        for _ in range(200):
            step()

    return work


def vocabulary(size: int, _: Path) -> Work:
    """Random weights, so every sample runs to the cap and none shares a prefix."""
    from mtgym.models import Checkpoint, Transformer
    from mtgym.training import RunSettings, load_method
    from mtgym.training.run_state import RunState

    words = [f" w{number}" for number in range(size)]
    dataset = Dataset(split="dev", tokenizer=WordTokenizer(words, words), max_length=16)
    method, decoder = load_method("rloo")(), Transformer(dataset.tokenizer)
    decoder.output_bias.data[dataset.tokenizer.eos_id] = -100
    context = RunState(method, Checkpoint(decoder, "tatoeba", None), dataset, RunSettings()).context
    return lambda: method.update(context, [context.next_batch(method.batch_size)])


def pool(entries: int, _: Path) -> Work:
    """Lists of 100 entries with 15 random features."""
    from mtgym.rewards import make_reward
    from mtgym_baselines.mert.objective import Objective
    from mtgym_baselines.mert.pool import Pool
    from mtgym_baselines.mert.sweep import sweep

    rng, objective = np.random.default_rng(0), Objective(make_reward("bleu"))
    lists, keys = np.arange(entries) // 100, rng.permutation(entries)
    features, statistics = rng.standard_normal((entries, 15)), np.full((entries, 10), 20.0)
    statistics[:, 2:6] = rng.integers(20, size=(entries, 4))

    def work() -> None:
        packed = Pool.pack(lists, keys, features, statistics)
        for line in rng.standard_normal((30, 2, 15)):
            sweep(packed, objective, *line)

    return work


def long_environment(note: Callable[[int], None]) -> None:
    envs = gym.make_vec(
        "mtgym/Translation-v0", 1024, reward="corpus-bleu", shaping="potential(bleu)"
    )
    step, episodes = _noisy_references(envs), 0
    while episodes < EPISODES:
        episodes += step()
        note(episodes)


def long_training(note: Callable[[int], None]) -> None:
    from mtgym.training import RunSettings, load_method, train

    with tempfile.TemporaryDirectory() as run:
        train(
            load_method("rloo")(batch_size=8, samples=256),
            run,
            RunSettings(task="tiny", episodes=EPISODES),
            on_step=lambda record: note(record["episodes"]),
        )


def multi30k_runs(folder: Path) -> list[tuple[str, list[str]]]:
    """Commands and their paths. An almost untrained model writes the longest samples."""
    task, warm = ["--task", multi30k().name, "--pair", PAIR], str(folder / "warm")
    model = "--model.width 128 --model.feed-forward 384 --model.encoder-layers 3"
    return [
        (f"train mle --steps 10 --evaluations 1 {model}", [*task, "--out", warm]),
        (
            "train rloo --samples 8 --steps 5 --evaluations 1",
            ["--init", warm, "--out", str(folder / "rloo")],
        ),
    ]


def _noisy_references(envs: gym.vector.VectorEnv) -> Callable[[], int]:
    """A step of writing references with every third token random. It returns how many ended."""
    tokenizer, rng = envs.tokenizer, np.random.default_rng(0)
    observation, info = envs.reset(seed=0)
    index = info["index"]
    written = np.full((len(envs.dataset), observation["prefix"].shape[1] + 1), tokenizer.eos_id)
    for row, references in zip(written, envs.dataset.corpus.references, strict=True):
        ids = tokenizer.encode(references[0])[: len(row)]
        row[: len(ids)] = ids

    def step() -> int:
        nonlocal observation, index
        actions = written[index, observation["prefix_length"][:, 0]]
        noise = rng.integers(tokenizer.unk_id, tokenizer.vocab_size, len(actions))
        actions = np.where(rng.random(len(actions)) < 1 / 3, noise, actions)
        observation, _, ended, _, info = envs.step(actions)
        if "index" in info:
            index = np.where(info["_index"], info["index"], index)
        return int(ended.sum())

    return step
