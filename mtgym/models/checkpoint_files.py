"""Where checkpoints lie, and the version of their format."""

from pathlib import Path

from mtgym.errors import require

FORMAT_VERSION = 1
SHIPPED = {
    name: Path(__file__).parent / "pretrained" / f"{name}.safetensors"
    for name in (
        "pretrained",
        "pretrained-full",
        "pretrained-tatoeba-core",
        "pretrained-tanaka",
        "pretrained-multi30k",
        "pretrained-simultaneous",
        "pretrained-grammar",
    )
}


def checkpoint_path(folder: Path, *, last: bool) -> Path:
    return folder / ("last.safetensors" if last else "best.safetensors")


def find_checkpoint(run: str | Path, *, last: bool = False) -> Path:
    if isinstance(run, str) and run in SHIPPED:
        return SHIPPED[run]
    path = Path(run).expanduser()
    if path.is_dir():
        path = checkpoint_path(path, last=last)
    require(
        path.is_file(),
        f"No checkpoint at {path}. Give a run folder, a checkpoint file, hf:NAME, "
        f"or one of {', '.join(SHIPPED)}.",
    )
    return path
