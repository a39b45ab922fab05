"""A benchmark that starts from `hf:NAME`."""

import shutil

import pytest

from causal_models import PROMPT, saved_causal
from mtgym.bench.run.stages import run_benchmark
from mtgym.models import Checkpoint
from mtgym.training import RunFolder
from small_benchmarks import in_this_process, write_project

CONFIG = """
episodes = 8
seeds = [1]
evaluations = 1
controls = false
methods = [{ method = "grpo", settings.batch_size = 2 }]

[[tasks]]
task = "my corpus"
pair = "de-en"
max_length = 3
init = "hf:base"
prompt = "German: {source}\\nEnglish:"
lora = 2
"""


@pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")
def test_runs_share_the_model_and_are_done_again_only_if_it_changes(tmp_path_factory, tmp_path):
    root, out = tmp_path_factory.getbasetemp(), tmp_path / "out"
    config = write_project(tmp_path, CONFIG)

    def jobs_with(seed):
        base = saved_causal(root, "llama", seed, layers=1)
        shutil.copytree(base, tmp_path / "base", dirs_exist_ok=True)
        with in_this_process(started := []):
            assert run_benchmark(config, out).failures == {}
        return len(started)

    assert jobs_with(seed=0) == 2
    (run,) = map(RunFolder, out.glob("runs/grpo-*"))
    decoder = Checkpoint.load(run.last).decoder
    assert (decoder.lora.rank, decoder.tokenizer.framing.prompt) == (2, PROMPT)
    assert (jobs_with(seed=0), jobs_with(seed=1)) == (0, 2)

    (out / "runs/format").unlink()  # an earlier release wrote the same model as other bytes
    (snapshot,) = out.glob("runs/start-*")
    written = snapshot.stat().st_mtime_ns
    jobs_with(seed=1)
    assert snapshot.stat().st_mtime_ns == written
    jobs_with(seed=0)
    assert snapshot.stat().st_mtime_ns != written
