"""A GRPO update of a language model with LoRA, beside TRL's.

Each trainer has a process of its own, so that its peak memory is its own. They take turns.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from multiprocessing.connection import Connection
from statistics import mean

import torch
from sacrebleu import BLEU

from benchmarks.speed.timing import Comparison, Figure, Timed, agreed
from mtgym.data import Dataset, Task, load_task
from mtgym.models import Checkpoint
from mtgym.training import RunSettings, load_method
from mtgym.training.run_state import RunState

MODEL, PROMPT = "HuggingFaceTB/SmolLM2-135M-Instruct", "Spanish: {source}\nEnglish:"
SOURCES, SAMPLES, CAP, RANK, TEMPERATURE, LR = 8, 4, 16, 8, 0.7, 5e-4
UPDATES = 4
"""The first is the warm-up."""

Done = Callable[[float], None]
"""Called after each update with its samples' mean length. It returns when the next may begin."""


def trl(_: object) -> Iterator[Comparison | Figure]:
    spawn, pipes, processes = multiprocessing.get_context("spawn"), [], []
    for trainer in (_ours, _theirs):
        pipe, other_end = spawn.Pipe()
        processes.append(spawn.Process(target=_take_turns, args=(trainer, other_end), daemon=True))
        processes[-1].start()
        other_end.close()
        pipes.append(pipe)
    timed, peaks = [Timed([], []), Timed([], [])], [0.0, 0.0]
    for number in range(UPDATES):
        for side, pipe in enumerate(pipes):
            pipe.send(None)
            seconds, length, peaks[side] = pipe.recv()
            print(f"{seconds:.1f} s, {length:.1f} tokens a sample", file=sys.stderr)
            if number:
                timed[side].seconds.append(seconds)
                timed[side].outputs.append(length)
    for process in processes:
        process.kill()

    ours, theirs = (mean(each.outputs) for each in timed)
    yield Comparison(
        f"a whole `grpo` update of SmolLM2-135M with LoRA, {SOURCES} sources × {SAMPLES}",
        "episodes",
        timed[0].rate(SOURCES * SAMPLES),
        "TRL's `GRPOTrainer`",
        timed[1].rate(SOURCES * SAMPLES),
        2.5,
        agreed(abs(ours / theirs - 1) < 0.2, f"{ours:.1f} and {theirs:.1f} tokens a sample"),
    )
    share = peaks[0] / peaks[1]
    yield Figure(
        "peak memory of that process, and of TRL's",
        f"{peaks[0]:,.0f} and {peaks[1]:,.0f} MB: {share:.2f}",
        "0.5" + ", missed" * (share > 0.5),
    )


def _take_turns(trainer: Callable[[Done], None], pipe: Connection) -> None:
    def done(length: float) -> None:
        nonlocal started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        pipe.send((time.process_time() - started, length, peak))
        pipe.recv()
        started = time.process_time()

    torch.set_num_threads(1)
    pipe.recv()
    started = time.process_time()
    with redirect_stdout(sys.stderr):
        trainer(done)


def _indices(task: Task) -> list[int]:
    """Evenly over dev, which is ordered by length, and so that every update has a mix."""
    step = len(task.split("dev")) // (SOURCES * UPDATES)
    return [step * (row * UPDATES + update) for update in range(UPDATES) for row in range(SOURCES)]


def _ours(done: Done) -> None:
    torch.manual_seed(0)
    checkpoint = Checkpoint.load(f"hf:{MODEL}", prompt=PROMPT, lora=RANK)
    dev = Dataset(split="dev", tokenizer=checkpoint.decoder.tokenizer, max_length=CAP)
    method = load_method("grpo")(
        batch_size=SOURCES,
        samples=SAMPLES,
        temperature=TEMPERATURE,
        lr=LR,
        kl=0.0,
        schedule="constant",
        lr_warmup=0.0,
    )
    context, indices = RunState(method, checkpoint, dev, RunSettings()).context, _indices(dev.task)
    collect, lengths = method.collect, []

    def measured(*arguments):
        rollout = collect(*arguments)
        lengths.append(rollout.sequences.lengths.float().mean().item())
        return rollout

    method.collect = measured
    for start in range(0, len(indices), SOURCES):
        method.update(context, [context.batch(indices[start : start + SOURCES])])
        done(lengths[-1])


def _theirs(done: Done) -> None:
    # Imported here, or they would count towards the other process's memory.
    import datasets
    import peft
    import transformers
    from trl import GRPOConfig, GRPOTrainer

    task, bleu, lengths = load_task("tatoeba"), BLEU(effective_order=True), []
    dev, tokenizer = task.split("dev"), transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    model.generation_config.eos_token_id = [
        token for token, text in enumerate(texts) if "\n" in text or text.startswith("<|")
    ]
    rows = [
        {"prompt": PROMPT.format(source=dev.sources[i]), "references": dev.references[i]}
        for i in _indices(task)
    ]

    def reward(completions, completion_ids, references, **_):
        lengths.append(mean(map(len, completion_ids)))
        return [
            bleu.sentence_score(text.partition("\n")[0].strip(), each).score / 100
            for text, each in zip(completions, references, strict=True)
        ]

    class Turns(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            done(lengths[-1])

    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            per_device_train_batch_size=SOURCES * SAMPLES,
            num_generations=SAMPLES,
            max_completion_length=CAP,
            temperature=TEMPERATURE,
            learning_rate=LR,
            lr_scheduler_type="constant",
            beta=0.0,
            max_steps=UPDATES,
            shuffle_dataset=False,
            # Neither side recomputes its layers, pads to a round length or uses bfloat16.
            activation_checkpointing=False,
            pad_to_multiple_of=None,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        GRPOTrainer(
            model,
            reward,
            config,
            datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
            callbacks=[Turns()],
            peft_config=peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"),
        ).train()
