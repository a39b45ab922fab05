"""Telling a model which way to translate: by a prompt, a prefix or language tokens."""

import re
from datetime import date
from typing import Any

from mtgym.data.languages import parse_pair
from mtgym.data.tokenizers.huggingface import SOURCE, Framing
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.models.huggingface.languages import excludes, language_name, own_code
from mtgym.models.huggingface.opening import Opening

_INSTRUCTION = "Translate this from {} to {}. Answer with the translation alone.\n\n"
# Hides the library's clock from a chat template, or each day would give another warm start.
_FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format | replace('%-', '%')"
    + "".join(f" | replace('%{c}', '{date(2024, 7, 26):%{c}}')" for c in "aAbBcdDeFHIjmMpSTxXyYzZ")
    + " }}{% endmacro %}"
)
_OPEN_REASONING = re.compile(r"([<\[])([\w:]*(?:think|thought|reason)\w*[>\]])\s*\Z", re.I)
_LIMITS = (
    *("max_position_embeddings", "max_seq_len", "n_positions"),
    *("max_encoder_position_embeddings", "max_decoder_position_embeddings"),
)
_NO_LIMIT = 10**9  # a tokenizer that has none states a huge number


def frame_causal(model: Any, library: Any, pair: str | None, asked: Opening) -> Framing:
    """A language model's framing."""
    require(
        asked.prefix is None and asked.languages is None,
        "A language model takes --prompt, and not --prefix or --languages.",
    )
    require(library.eos_token_id is not None, "The model's tokenizer has no end token.")
    prompt = asked.prompt or _default_prompt(library, pair)
    start, _ = around_text(library)
    # A chat template writes the start token itself, if the model wants one.
    is_chat = bool(library.chat_template) and _is_default_prompt(prompt, library, pair)
    if is_chat or library(prompt, add_special_tokens=False)["input_ids"][: len(start)] == start:
        start = []
    return Framing("", None, start, [], [], prompt, _ends(model), _positions(model, library))


def frame(model: Any, library: Any, pair: str | None, asked: Opening) -> Framing:
    """An encoder-decoder's framing. It sets the languages of the library's tokenizer, if any."""
    prefix, languages, prompt = asked.prefix, asked.languages, asked.prompt
    ends = _ends(model)
    require(
        not ends or library.eos_token_id in ends,
        f"The model ends a translation with the id {' or '.join(map(str, ends))}, and its "
        f"tokenizer with {library.eos_token_id}. Mend eos_token_id in its configuration.",
    )
    has_languages = hasattr(library, "set_tgt_lang_special_tokens")
    if has_languages:
        languages = _set_languages(library, languages, pair)
    else:
        require(languages is None, "This model has no language tokens. Leave --languages out.")
    suffix = ""
    if prompt is not None:
        require(prompt.count(SOURCE) == 1, f"An encoder-decoder's prompt takes {SOURCE} once.")
        prefix, suffix = prompt.split(SOURCE)
    if prefix is None:
        prefix = _default_prefix(model.config, library, pair)
    prefix = prefix if prefix.strip() else ""

    before, after = around_text(library)
    before += library(prefix.strip(), add_special_tokens=False)["input_ids"]
    after = library(suffix, add_special_tokens=False)["input_ids"] + after
    generation = model.generation_config
    start = generation.decoder_start_token_id
    if start is None:
        start = getattr(model.config, "decoder_start_token_id", None)
    # The model learned to write what its tokenizer puts before a target.
    forced, closing = around_text(library, "text_target")
    if has_languages and not forced:
        # These tokenizers put the language last. mBART starts from it, and NLLB writes it first.
        if model.config.model_type in ("mbart", "plbart"):
            start = closing[-1]
        else:
            forced = closing[-1:]
    elif not forced and generation.forced_bos_token_id is not None:
        forced = [generation.forced_bos_token_id]
    require(isinstance(start, int), "The model's configuration has no decoder_start_token_id.")
    positions = _positions(model, library)
    return Framing(prefix, languages, before, after, [start, *forced], prompt, ends, positions)


def _ends(model: Any) -> list[int]:
    """The end tokens that the generation settings name, or else the configuration."""
    ends = model.generation_config.eos_token_id
    if ends is None:
        ends = getattr(model.config.get_text_config(decoder=True), "eos_token_id", None)
    return [ends] if isinstance(ends, int) else list(ends or ())


def _positions(model: Any, library: Any) -> int | None:
    """The least of the limits on a text's tokens that the configuration and tokenizer state."""
    config = model.config.get_text_config()
    stated = [library.model_max_length, *(getattr(config, name, None) for name in _LIMITS)]
    return min((n for n in stated if isinstance(n, int) and 0 < n < _NO_LIMIT), default=None)


def _default_prompt(library: Any, pair: str | None) -> str:
    if pair is None:
        raise MtgymError("A language model needs its task: give --pair, as in en-de, or --prompt.")
    source, target = map(language_name, parse_pair(pair))
    require(
        None not in (source, target),
        f"No prompt is known for {pair}. Give one, as in --prompt 'Welsh: {SOURCE}\\nEnglish:'.",
    )
    if not library.chat_template:
        return f"{source}: {SOURCE}\n{target}:"
    prompt = library.apply_chat_template(
        [{"role": "user", "content": _INSTRUCTION.format(source, target) + SOURCE}],
        tokenize=False,
        add_generation_prompt=True,
        enable_thinking=False,
        chat_template=_FIXED_DATE + library.get_chat_template(),
    )
    if opened := _OPEN_REASONING.search(prompt):  # or its first line would be the translation
        prompt += f"\n{opened[1]}/{opened[2]}\n\n"
    return prompt


def _is_default_prompt(prompt: str, library: Any, pair: str | None) -> bool:
    """Whether the prompt is the default one, as it is when a saved run passes it back."""
    try:
        return prompt == _default_prompt(library, pair)
    except Exception:  # a template may raise anything, and the user's prompt does without it
        return False


def around_text(library: Any, side: str = "text") -> tuple[list[int], list[int]]:
    """The special tokens that the library puts before and after a source or a target."""
    whole, text = (
        library(**{side: "a"}, add_special_tokens=added)["input_ids"] for added in (True, False)
    )
    start = next(i for i in range(len(whole)) if whole[i : i + len(text)] == text)
    return whole[:start], whole[start + len(text) :]


def _set_languages(library: Any, languages: str | None, pair: str | None) -> str:
    if languages is None and pair is None:
        raise MtgymError("This model needs the direction, as in --pair en-de.")
    codes = languages.split("-") if languages else parse_pair(str(pair))
    require(len(codes) == 2, f"Give two language codes, as in en-de. Got {languages!r}.")
    known = getattr(library, "lang_code_to_id", None) or [
        token for token in library.all_special_tokens if not token.startswith("<")
    ]
    source, target = found = [own_code(code, known) for code in codes]
    if None in found:
        error = unknown_name("language", codes[found.index(None)], known)
        raise MtgymError(f"Give the model's own codes as --languages SOURCE-TARGET. {error}")
    library.src_lang, library.tgt_lang = source, target
    library.init_kwargs.update(src_lang=source, tgt_lang=target)  # what `save_pretrained` writes
    return f"{source}-{target}"


def _default_prefix(config: Any, library: Any, pair: str | None) -> str:
    """The prefix for this direction. A model that does not state the direction is refused."""
    if config.model_type == "marian":
        declared = [getattr(library, side, None) for side in ("source_lang", "target_lang")]
        require(
            not pair or not any(map(excludes, declared, parse_pair(pair))),
            f"The model translates {declared[0]}-{declared[1]}, but the pair is {pair}. "
            "To use it all the same, give --prefix, which may be empty.",
        )
        return _target_token(library.supported_language_codes, pair)
    # MADLAD and its like are T5 models that are told the target by a token, such as <2de>.
    if tokens := sorted(filter(re.compile(r"<2[a-z]{2,3}(_\w+)?>").fullmatch, library.get_vocab())):
        return _target_token(tokens, pair)
    return _t5_prefix(config, pair) if config.model_type == "t5" else ""


def _target_token(tokens: list[str], pair: str | None) -> str:
    if not tokens:
        return ""
    codes = {token.removeprefix("<2").strip("<>"): token for token in tokens}
    if code := pair and own_code(parse_pair(pair)[1], codes):
        return f"{codes[code]} "
    raise MtgymError(
        f"This model writes several languages. Give --prefix with one of {' '.join(tokens)}."
    )


def _t5_prefix(config: Any, pair: str | None) -> str:
    if pair is None:
        raise MtgymError("T5 needs its task: give --pair, as in en-de, or --prefix TEXT.")
    tasks, codes = getattr(config, "task_specific_params", None) or {}, parse_pair(pair)
    names = [*map(language_name, codes)]
    usual = f"translate {names[0]} to {names[1]}: "
    for task, parameters in tasks.items():
        sides = task.removeprefix("translation_").split("_to_")
        if len(sides) == 2 and all(own_code(a, [b]) for a, b in zip(codes, sides, strict=True)):
            return parameters.get("prefix", usual)
    require(
        None not in names,
        f"No prefix is known for {pair}. Give one, as in --prefix 'translate English to German: '.",
    )
    require(
        not tasks,
        f"The model's configuration lists the tasks {', '.join(tasks)}, and not {pair}. "
        f"To use it all the same, give --prefix, as in --prefix {usual!r}.",
    )
    return getattr(config, "prefix", None) or usual
