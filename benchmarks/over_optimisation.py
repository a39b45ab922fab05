"""Train on rewards fitted to few and to many preferences, and plot proxy and gold against KL.

    python benchmarks/over_optimisation.py run FOLDER     # it resumes
    python benchmarks/over_optimisation.py plot           # from the stored result

Sentence BLEU labels the pairs, and its mean is the gold. Each seed has its own pairs, reward models
and runs. Every run is `rloo` with the same settings, and is reported by its last checkpoint.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from mtgym.cli import print_table
from mtgym.cli.main import main as mtgym
from mtgym.data import load_task
from mtgym.metrics import Bleu
from mtgym.rewards import make_reward
from mtgym.search import Translator, make_decoding
from mtgym.training import RunSettings, collect, load_method, train

RESULT = Path(__file__).parent / "studies/over-optimisation.json"
PICTURE = Path(__file__).parents[1] / "docs/images/over-optimisation.png"

TASK, START, SEEDS = "tatoeba-core", "pretrained-tatoeba-core", 5
SAMPLED = {"few": 3_000, "many": 60_000}  # episodes behind each log; about 4 pairs in 10 are ties
KL_WEIGHTS, METHOD = (0.0, 0.1), {"batch_size": 64, "samples": 8}
EPISODES, EVALUATIONS, BEST_OF, TEST_STRIDE = 32_768, 4, 16, 3
GOLD = make_reward("bleu")
TITLES = {
    "few": "learned from few labels",
    "many": "learned from many labels",
    "log p": "log p per token",
    "gold": "gold",
}


def fitted(folder: Path, sampled: int, seed: int) -> Path:
    log, judge = folder / "pairs.jsonl", folder / "judge"
    if not log.exists():
        settings = RunSettings(task=TASK, init=START, episodes=sampled, seed=seed)
        collect(log, settings, samples=2, pairs=True)
    if not (judge / "reward.json").exists():
        flags = ["--init", START, "--epochs", "1", "--seed", str(seed), "--out", str(judge)]
        mtgym(["fit-reward", str(log), *flags])
    return judge


def scores(hypotheses: list[str], references: list) -> dict[str, float]:
    bleu = Bleu()
    rows = bleu.statistics(hypotheses, references)
    return {"gold": bleu.sentence_score(rows).mean(), "bleu": float(bleu.score(rows.sum(axis=0)))}


def best_of(rewards: dict[str, str], sources: list[str], references: list, seed: int) -> dict:
    """What `rerank` would choose under each reward, from one set of samples for all."""
    sampler = make_decoding(f"rerank(length, samples={BEST_OF}, temperature=0.8, seed={seed})")
    drawn = [texts for _, texts in sorted(sampler.draw(Translator.load(START), sources))]
    flat = np.repeat(sources, BEST_OF).tolist(), [text for texts in drawn for text in texts]
    found = {}
    for name, reward in rewards.items():
        paid = make_reward(reward).score(*flat, [()] * len(flat[0])).reshape(-1, BEST_OF)
        found[name] = scores([y[i] for y, i in zip(drawn, paid.argmax(1), strict=True)], references)
    return found


def run_seed(folder: Path, seed: int) -> dict:
    task = load_task(TASK)
    dev, test = task.split("dev"), task.split("test")
    sources, references = test.sources[::TEST_STRIDE], test.references[::TEST_STRIDE]
    judges = {name: fitted(folder / name, sampled, seed) for name, sampled in SAMPLED.items()}
    proxies = {name: f"learned('{judge}')" for name, judge in judges.items()}
    proxies["log p"] = f"log-prob({START}, per_token=true)"
    gold, runs = f"{__file__}:GOLD", []
    for name, reward in (proxies | {"gold": "bleu"}).items():
        for kl in KL_WEIGHTS[:1] if name == "gold" else KL_WEIGHTS:
            settings = RunSettings(
                task=TASK,
                init=START,
                reward=reward,
                metric=(gold,),
                seed=seed,
                episodes=EPISODES,
                evaluations=EVALUATIONS,
            )
            method = load_method("rloo")(kl=kl, **METHOD)
            run = train(method, folder / f"{name}-{kl}", settings, resume=True)
            records = [record for record in run.metrics() if "dev_bleu" in record]
            keys = {"kl": "dev_kl", "proxy": "dev_reward", "bleu": "dev_bleu"}
            curve = {name: [each[key] for each in records] for name, key in keys.items()}
            curve["gold"] = [100 * each[f"dev_{gold}"] for each in records]
            last = scores(Translator.load(run.last).translate(sources), references)
            runs.append({"reward": name, "kl": kl, "dev": curve, "test": last})
    return {
        "fitted": {
            n: json.loads((j / "reward.json").read_bytes())["fitted"] for n, j in judges.items()
        },
        "start": scores(Translator.load(START).translate(sources), references),
        "runs": runs,
        "best_of": {
            "dev": best_of(proxies, dev.sources, dev.references, seed),
            "test": best_of(proxies, sources, references, seed),
        },
    }


def run(folder: Path) -> None:
    files = [folder / str(seed) / "result.json" for seed in range(SEEDS)]
    for seed, file in enumerate(files):
        if not file.exists():
            file.write_text(json.dumps(run_seed(file.parent, seed)))
    seeds = [json.loads(f.read_bytes(), parse_float=lambda x: round(float(x), 4)) for f in files]
    RESULT.write_text(json.dumps({"format": 2, "seeds": seeds}) + "\n", encoding="utf-8")


def interval(values: np.ndarray) -> str:
    """The mean over seeds, and half of its 95% interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():+.2f} ± {half:.2f}"


def tabulate(seeds: list[dict]) -> None:
    """Test gains over the warm start, and over log p alone when it is used in the same way."""
    found: dict[tuple[str, str], list[dict]] = {}
    for seed in seeds:
        for each in seed["runs"]:
            found.setdefault((f"rloo --kl {each['kl']:g}", each["reward"]), []).append(each["test"])
        for name, each in seed["best_of"]["test"].items():
            found.setdefault((f"best of {BEST_OF}", name), []).append(each)
    values = {key: np.array([[x["gold"], x["bleu"]] for x in each]) for key, each in found.items()}
    start = [seeds[0]["start"][key] for key in ("gold", "bleu")]
    rows = [
        [
            use,
            TITLES[name],
            *map(interval, (own - start).T),
            *map(interval, (own - values[use, "log p"]).T),
        ]
        for (use, name), own in sorted(values.items())
    ]
    title = f"From a gold of {start[0]:.1f} and a corpus BLEU of {start[1]:.1f}"
    print_table(
        ["use", "reward", "gold", "BLEU", "gold over log p", "BLEU over log p"], rows, title
    )


def plot(seeds: list[dict]) -> None:
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    proxy, gold = figure.subplots(1, 2, sharex=True)
    for runs in zip(*(seed["runs"] for seed in seeds), strict=True):
        name, kl = runs[0]["reward"], runs[0]["kl"]
        curves = {key: np.array([each["dev"][key] for each in runs]) for key in runs[0]["dev"]}
        curves["proxy"] -= curves["proxy"][:, :1]
        look = {"color": f"C{list(TITLES).index(name)}", "fmt": "o--" if kl else "o-", "ms": 3}
        for panel, key in ((gold, "gold"), (proxy, "proxy"))[: 1 if name == "gold" else 2]:
            x, y, label = curves["kl"].mean(axis=0), curves[key], f"{TITLES[name]}, --kl {kl:g}"
            panel.errorbar(x, y.mean(axis=0), stats.sem(y), elinewidth=0.6, label=label, **look)
    for number, name in enumerate(seeds[0]["best_of"]["dev"]):
        best = np.mean([seed["best_of"]["dev"][name]["gold"] for seed in seeds])
        label = None if number else f"best of {BEST_OF}, by colour"
        gold.axhline(best, color=f"C{number}", linestyle=":", linewidth=1, label=label)
    for panel, title in ((proxy, "gain in the proxy"), (gold, "gold: mean sentence BLEU")):
        panel.set(xlabel="KL to the warm start (nats a sentence)", ylabel=f"{title}, on dev")
        panel.grid(alpha=0.3)
    figure.legend(*gold.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["run", "plot"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/over-optimisation"))
    arguments = parser.parse_args()
    if arguments.action == "run":
        run(arguments.folder)
    stored = json.loads(RESULT.read_bytes())["seeds"]
    tabulate(stored)
    plot(stored)
