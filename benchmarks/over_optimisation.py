"""Train on a reference-free similarity under several KL weights, and plot what it does to BLEU.

    python benchmarks/over_optimisation.py run FOLDER     # it resumes
    python benchmarks/over_optimisation.py plot           # from the stored result

Every run is `rloo` from `pretrained` on the bundled task. The proxy is a sentence encoder, whole or
cut to its first two layers. The control is paid BLEU instead.
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from transformers import AutoModel, AutoTokenizer

from mtgym.data import load_task
from mtgym.training import RunSettings, load_method, train

RESULT = Path(__file__).parent / "studies/over-optimisation.json"
PICTURE = Path(__file__).parents[1] / "docs/images/over-optimisation.png"

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RUNS = [("cut", 0.0), ("cut", 0.003), ("cut", 0.03), ("bleu", 0.0), ("whole", 0.0)]
METHOD = {"schedule": "constant", "lr": 1e-3, "batch_size": 64}
EPISODES, EVALUATIONS, DEV_STRIDE = 20_480, 4, 2
LOOKS = {"cut": ("2 layers", "o-"), "whole": ("12 layers", "^-"), "bleu": ("BLEU", "s--")}


def write_task(folder: Path) -> None:
    """The bundled task with a shorter dev, since every evaluation embeds all of it."""
    task = load_task("tatoeba")
    folder.mkdir(parents=True, exist_ok=True)
    for split, stride in (("train", 1), ("dev", DEV_STRIDE)):
        corpus = task.split(split)
        rows = zip(corpus.sources[::stride], corpus.references[::stride], strict=True)
        lines = [json.dumps({"translation": {"es": x, "en": list(y)}}) for x, y in rows]
        (folder / f"{split}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_cut_encoder(folder: Path) -> None:
    AutoModel.from_pretrained(ENCODER, num_hidden_layers=2).save_pretrained(folder)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder)


def run(folder: Path) -> None:
    write_task(folder / "task")
    write_cut_encoder(folder / "encoder")
    rewards = {
        "cut": f"similarity('{folder / 'encoder'}', against=source)",
        "whole": f"similarity({ENCODER}, against=source)",
        "bleu": "bleu",
    }
    runs = []
    for paid, kl in RUNS:
        watched = (rewards["cut"],) if paid == "bleu" else ()
        settings = RunSettings(
            task=str(folder / "task"),
            pair="es-en",
            init="pretrained",
            reward=rewards[paid],
            metric=watched,
            episodes=EPISODES,
            evaluations=EVALUATIONS,
        )
        method = load_method("rloo")(kl=kl, **METHOD)
        records = train(method, folder / f"{paid}-{kl}", settings, resume=True).metrics()
        dev = [record for record in records if "dev_bleu" in record]
        keys = {"episodes": "episodes", "seconds": "seconds"}
        keys["proxy"] = f"dev_{watched[0]}" if watched else "dev_reward"
        keys |= {name: f"dev_{name}" for name in ("kl", "bleu", "chrf", "length_ratio")}
        curve = {name: [round(each[key], 4) for each in dev] for name, key in keys.items()}
        runs.append({"reward": paid, "kl": kl, "curve": curve, "last": dev[-1]["translations"]})
    result = {"format": 1, "encoder": ENCODER, "method": METHOD, "runs": runs}
    RESULT.write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def plot() -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    proxy, bleu = figure.subplots(1, 2, sharex=True)
    for each in json.loads(RESULT.read_bytes())["runs"]:
        curve, (name, style) = each["curve"], LOOKS[each["reward"]]
        gains = [value - curve["proxy"][0] for value in curve["proxy"]]
        label = f"paid by {name}, --kl {each['kl']:g}"
        for panel, values in ((proxy, gains), (bleu, curve["bleu"])):
            panel.plot(curve["kl"], values, style, markersize=4, label=label)
    for panel, title in ((proxy, "gain in similarity to the source"), (bleu, "BLEU")):
        panel.set(xlabel="KL to the warm start (nats a sentence)", ylabel=f"held-out {title}")
        panel.grid(alpha=0.3)
    figure.legend(*bleu.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["run", "plot"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/over-optimisation"))
    arguments = parser.parse_args()
    if arguments.action == "run":
        run(arguments.folder)
    plot()
