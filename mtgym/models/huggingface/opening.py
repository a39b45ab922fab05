"""The one description of how to open `hf:NAME`."""

from dataclasses import dataclass

from mtgym.data.tokenizers.huggingface import SOURCE
from mtgym.errors import require, require_within, unknown_name
from mtgym.models.huggingface.reading import DTYPES

MAX_RANK = 4096


@dataclass(frozen=True)
class Opening:
    """Internal: the options for opening `hf:NAME`. `Checkpoint.load` describes each field."""

    prefix: str | None = None
    languages: str | None = None
    prompt: str | None = None
    lora: int | None = None
    dtype: str | None = None

    def __post_init__(self) -> None:
        if self.prompt is not None:
            require(self.prefix is None, "Give --prompt or --prefix, not both.")
            require(
                SOURCE in self.prompt,
                f"The prompt must hold {SOURCE} where the source goes, as in "
                f"'Spanish: {SOURCE}\\nEnglish:'. Got {self.prompt!r}.",
            )
            # A shell leaves a line break as two characters.
            object.__setattr__(self, "prompt", self.prompt.replace("\\n", "\n"))
        if self.lora is not None:
            require_within("lora, the adapter's rank,", self.lora, 1, MAX_RANK)
        if self.dtype is not None and self.dtype not in DTYPES:
            raise unknown_name("dtype", self.dtype, DTYPES)

    def require_trainable(self) -> None:
        require(
            self.dtype != "bfloat16" or self.lora is not None,
            "Weights in bfloat16 would round most updates away. Add --lora to freeze them, or "
            "use --precision bfloat16.",
        )

    def require_unused(self, run: object) -> None:
        require(
            self == Opening(),
            f"--prefix, --languages, --prompt, --lora and --dtype are for hf:NAME, not {run}. "
            "A run keeps those it began with.",
        )
