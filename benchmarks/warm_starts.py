"""Rebuild the shipped warm starts, or those named: keep the best on dev, and store float16.

The suite is frozen, so a rebuilt warm start of its tasks no longer merges with its results.
"""

import sys
import tempfile
from dataclasses import replace

from mtgym.cli.main import main
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import SHIPPED

SMALL = (
    "--split warmup --batch-size 64 --lr 6e-3 --model.width 64 --model.feed-forward 128 "
    "--model.decoder-layers 1 --model.dropout 0.2"
)
FLAGS = {
    "pretrained": "--split warmup --steps 1000 --lr 4e-3",
    "pretrained-full": "--split train --steps 4000 --lr 4e-3",
    "pretrained-tatoeba-core": "--task tatoeba-core --split warmup --steps 1000 --lr 4e-3",
    "pretrained-tanaka": (
        f"--task tanaka --tokenizer words:2000 --bleu-tokenize none --steps 3000 {SMALL}"
    ),
    "pretrained-multi30k": f"--task multi30k --tokenizer words:2000 --steps 2500 {SMALL}",
    "pretrained-simultaneous": "--decoder-class left-to-right --steps 4000 --lr 4e-3",
    "pretrained-grammar": (
        "--task grammar(words=420,reorder=2,agreement=1) --split warmup --tokenizer words "
        "--steps 1500 --batch-size 32 --lr 6e-3 --model.width 48 --model.feed-forward 96 "
        "--model.encoder-layers 1 --model.decoder-layers 1"
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FLAGS:
        with tempfile.TemporaryDirectory() as run:
            main([*f"train mle --init none --evaluations 5 {FLAGS[name]}".split(), "--out", run])
            replace(Checkpoint.load(run), training=None).save(SHIPPED[name], half=True)
        main(["evaluate", name, "--split", "dev"])
