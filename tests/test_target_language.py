"""The target language chooses how every reward and score cuts words. sacreBLEU is the oracle."""

import json

import gymnasium as gym
import pytest
import sacrebleu
from sacrebleu.metrics import BLEU, TER

from mtgym import MtgymWarning
from mtgym.envs import evaluate_policy
from mtgym.metrics import Bleu, Segmentation, score_corpus
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import FORMAT_VERSION
from mtgym.models.storage import load_tree, save_tree
from mtgym.rewards import MetricReward, PotentialShaping, make_reward
from mtgym.scoring import segmentation_for
from mtgym.search import Translator
from mtgym.training import RunFolder, evaluate

SOURCES = ["I like that red car", "He drinks tea at home today"]
REFERENCES = ["我喜欢那辆红色的车", "他今天在家里喝茶"]
NEAR = ["我喜欢那辆红色的", "他今天在家喝茶"]
ASIAN_TER = TER(normalized=True, asian_support=True)
SMALL = ["--model.width", 16, "--evaluations", 1, "--batch-size", 2]


def chinese_bleu(hypothesis):
    return sacrebleu.sentence_bleu(hypothesis, REFERENCES[:1], tokenize="zh").score / 100


@pytest.fixture
def task(tmp_path):
    (tmp_path / "task").mkdir()
    for split, start in {"train": "", "dev": "And ", "test": "But "}.items():
        rows = (f"{start}{s}\t{r}\n" for s, r in zip(SOURCES, REFERENCES, strict=True))
        (tmp_path / "task" / f"{split}.tsv").write_text("".join(rows), "utf-8")
    return tmp_path / "task"


@pytest.fixture
def without_mecab(monkeypatch):
    for language in ("ja", "ko"):
        monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)


def write(env, text):
    """Each step's payment for writing `text` for the first source, and the text after each."""
    tokenizer = env.unwrapped.tokenizer
    actions = [*tokenizer.encode(text), tokenizer.eos_id]
    env.reset(options={"index": 0})
    paid = [env.step(action)[1] for action in actions]
    return paid, [tokenizer.decode(actions[: t + 1]) for t in range(len(actions))]


def make(task, **arguments):
    return gym.make("mtgym/Translation-v0", task=task, max_length=40, **arguments)


@pytest.mark.filterwarnings("error::mtgym.MtgymWarning")
@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("bleu", chinese_bleu(NEAR[0])),
        ("corpus-bleu", chinese_bleu(NEAR[0])),
        ("noisy(2*bleu, std=0)", 2 * chinese_bleu(NEAR[0])),
        (make_reward("bleu + mine", mine=lambda *_: 1), 1 + chinese_bleu(NEAR[0])),
        (MetricReward(Bleu()), chinese_bleu(NEAR[0])),
        ("ter", 1 - ASIAN_TER.sentence_score(NEAR[0], REFERENCES[:1]).score / 100),
        ("gleu", (8 + 7 + 6 + 5) / (9 + 8 + 7 + 6)),
        ("length", 8),
        ("length-error", 1 / 9),
    ],
)
@pytest.mark.parametrize("pair", ["en-zh", None])
def test_the_pair_or_the_text_sets_the_tokenizer_of_a_reward(task, pair, reward, expected):
    paid, _ = write(make(task, pair=pair, reward=reward), NEAR[0])
    assert sum(paid) == pytest.approx(expected) and expected > 0


@pytest.mark.parametrize(
    "shaping", ["potential", "2*potential(bleu) - potential", PotentialShaping("bleu")]
)
def test_a_potential_follows_the_language(task, shaping):
    paid, prefixes = write(make(task, pair="en-zh", shaping=shaping), NEAR[0])
    assert [sum(paid[: t + 1]) for t in range(len(paid))] == pytest.approx(
        list(map(chinese_bleu, prefixes))
    )


def test_a_shared_reward_serves_each_environment_in_its_language(task):
    reward = make_reward("bleu")
    chinese, _ = make(task, pair="en-zh", reward=reward), make("tiny", reward=reward)
    assert sum(write(chinese, NEAR[0])[0]) == pytest.approx(chinese_bleu(NEAR[0]))


@pytest.mark.parametrize(
    "arguments",
    [
        {"pair": "en-zh", "reward": "bleu(tokenize=13a)"},
        {"pair": "en-zh", "bleu_tokenize": "13a"},
        {"reward": "ter(normalized=false)"},
        {"reward": "gleu(tokenize=intl)"},
    ],
)
def test_a_choice_that_needs_spaces_holds_with_a_warning(task, arguments):
    with pytest.warns(MtgymWarning, match="without spaces"):
        assert sum(write(make(task, **arguments), NEAR[0])[0]) == 0


@pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")
@pytest.mark.parametrize(
    ("text", "tokenize"),
    [
        ("私は赤い車が好きです。", "char"),
        ("ฉันชอบรถสีแดงคันนั้น มากกว่าคันอื่น", "char"),
        ("ຂ້ອຍມັກລົດສີແດງ", "char"),
        ("ខ្ញុំចូលចិត្តឡានពណ៌ក្រហម", "char"),
        ("ကျွန်တော် အနီရောင်ကားကို ကြိုက်တယ်", "char"),
        ("ང་མོ་ཊ་དམར་པོ་ལ་དགའ།", "char"),
        ("我在 2020 年买了一辆红色的汽车送给妈妈", "zh"),
        ("我用 Microsoft Windows 工作", "zh"),
        ("你好", "zh"),
        ("私 は 赤い コンピューター が 好き です 。", "13a"),
        ("The idiom 画蛇添足 means to overdo it.", "13a"),
        ("나는 그 빨간 차를 좋아한다", "13a"),
    ],
)
def test_without_a_pair_the_script_chooses(text, tokenize, without_mecab):
    oracle, near = BLEU(tokenize=tokenize), text[:-1]
    scores = score_corpus([near], [[text]])
    assert scores.bleu == pytest.approx(oracle.corpus_score([near], [[text]]).score)
    assert scores.signature == str(oracle.get_signature())


THAI, NEAR_THAI = "ฉันชอบรถสีแดงคันนั้นมาก", "ฉันชอบรถสีแดงคันนี้มาก"


@pytest.mark.parametrize("pair", ["en-th", "eng_Latn-tha_Thai", "en-TH", "english-siamese", None])
def test_thai_is_scored_by_characters_in_every_metric(cli, tmp_path, pair):
    (tmp_path / "ref").write_text(THAI, "utf-8")
    (tmp_path / "hyp").write_text(NEAR_THAI, "utf-8")
    command = ["score", tmp_path / "hyp", "--ref", tmp_path / "ref", "--json"]
    command += ["--pair", pair] * bool(pair)
    usual = cli(*command)
    named = cli(*command, "--metric", "bleu", "--metric", "ter", "--metric", "gleu")
    bleu = BLEU(tokenize="char").corpus_score([NEAR_THAI], [[THAI]]).score
    ter = TER().corpus_score([" ".join(NEAR_THAI)], [[" ".join(THAI)]]).score
    for result in (usual, named):
        scores = json.loads(result.out)
        assert (scores["bleu"], scores["ter"]) == pytest.approx((bleu, ter)) and not result.err
    assert scores["gleu"] > 70 and scores["signatures"]["ter"].endswith("|split:char")


@pytest.mark.parametrize("flags", [["--pair", "en-th"], []])
def test_a_new_thai_run_is_scored_by_characters_and_a_stored_one_as_it_was(cli, tmp_path, flags):
    for split, source in {"train": "That red car", "dev": "My red car"}.items():
        (tmp_path / f"{split}.tsv").write_text(f"{source}\t{THAI}\n", "utf-8")
    old, new = tmp_path / "runs/old", tmp_path / "runs/new"
    flags = ["--task", tmp_path, *flags, "--steps", 1]
    cli("train", "mle", *flags, *SMALL, "--bleu-tokenize", "13a", "--out", old)
    assert "tok:13a" in cli("evaluate", old, "--split", "dev").out
    cli("train", "rloo", *flags, "--init", old, "--batch-size", 2, "--out", new)
    assert "tok:char" in RunFolder(new).metrics()[0]["dev_signature"]
    assert "tok:char" in cli("evaluate", new, "--split", "dev").out


@pytest.mark.parametrize("language", ["zh", "ZH", "zh-Hant", "zh_CN", "zho_Hans", "cmn"])
def test_chinese_has_many_codes(language):
    assert Segmentation.of(language) == Segmentation("zh", asian=True)


@pytest.mark.parametrize("language", ["ja", "ko"])
def test_a_missing_package_means_characters_and_an_install_command(language, without_mecab):
    with pytest.warns(MtgymWarning, match=rf"pip install 'sacrebleu\[{language}\]'"):
        assert segmentation_for(f"en-{language}") == Segmentation("char", asian=language == "ja")


def test_a_models_choice_lasts_as_long_as_its_target_language():
    def chosen(pair, trained_on, tokenize):
        return segmentation_for(
            pair, None, Checkpoint(None, "", trained_on, bleu_tokenize=tokenize)
        ).tokenize

    assert chosen("de-zh", "en-zh", "char") == chosen("en-zh", None, "char") == "char"
    assert chosen("zh-en", "en-zh", "zh") == "13a"
    assert chosen("en-zh", None, "13a") == chosen("en-zh", "en-zh", None) == "zh"


def test_score_mert_and_check_reward_split_chinese_with_or_without_the_pair(cli, task, tmp_path):
    (tmp_path / "ref").write_text("\n".join(REFERENCES), "utf-8")
    (tmp_path / "hyp").write_text("\n".join(NEAR), "utf-8")
    (tmp_path / "nbest").write_text(
        "".join(f"{i} ||| {text} ||| F= 1 ||| 1\n" for i, text in enumerate(NEAR)), "utf-8"
    )
    score = ["score", tmp_path / "hyp", "--ref", tmp_path / "ref", "--json"]
    mert = ["mert", "--nbest", tmp_path / "nbest", "--ref", tmp_path / "ref", "--json"]
    check = ["check-reward", "--task", task, "--json"]
    for command in (score, mert, check):
        assert cli(*command).out == cli(*command, "--pair", "en-zh").out != ""

    bleu = BLEU(trg_lang="zh").corpus_score(NEAR, [REFERENCES]).score
    ter = ASIAN_TER.corpus_score(NEAR, [REFERENCES]).score
    for command in (
        [*score, "--pair", "en-zh"],
        [*score, "--tokenize", "zh", "--metric", "bleu", "--metric", "ter"],
    ):
        scores = json.loads(cli(*command).out)
        assert (scores["bleu"], scores["ter"]) == pytest.approx((bleu, ter))
    assert json.loads(cli(*mert, "--pair", "en-zh").out)["bleu"] == pytest.approx(bleu)
    assert json.loads(cli(*mert, "--pair", "en-zh", "--metric", "ter").out)["ter"] == pytest.approx(
        ter
    )


def test_a_policy_is_scored_in_its_environments_language(task):
    env = make(task, pair="en-zh")
    tokenizer = env.unwrapped.tokenizer
    actions = iter([a for text in NEAR for a in [*tokenizer.encode(text), tokenizer.eos_id]])
    scores = evaluate_policy(lambda _: next(actions), env).scores
    assert scores.bleu == pytest.approx(BLEU(tokenize="zh").corpus_score(NEAR, [REFERENCES]).score)


@pytest.mark.parametrize("flags", [["--pair", "en-zh"], ["--bleu-tokenize", "zh"]])
def test_the_choice_stays_with_the_run_and_its_descendants(cli, task, tmp_path, flags):
    first, second = tmp_path / "first", tmp_path / "second"
    cli("train", "mle", "--task", task, *flags, *SMALL, "--lr", 0.01, "--steps", 25, "--out", first)
    alone = RunFolder(first).last.rename(tmp_path / "alone.safetensors")
    trained = cli("train", "rloo", "--init", alone, "--steps", 1, "--lr", 0, "--out", second)
    assert "without spaces" not in trained.err
    start, update = RunFolder(second).metrics()[:2]
    result = evaluate(alone, split="dev", metrics=["bleu(smooth=exp)"])
    oracle = BLEU(tokenize="zh")
    expected = oracle.corpus_score(result.hypotheses, [REFERENCES]).score
    assert [
        result.scores.bleu,
        start["dev_bleu"],
        *result.scores.further.values(),
    ] == pytest.approx([expected] * 3)
    assert result.scores.signature == start["dev_signature"] == str(oracle.get_signature())
    assert "asian:yes" in result.scores.ter_signature
    assert start["dev_reward"] > 0 and update["reward"] > 0
    assert "tok:zh" in cli("evaluate", second).out
    assert "tok:char" in cli("evaluate", second, "--tokenize", "char").out
    usual, zh, at_spaces = (
        Translator.load(second).translate(SOURCES, decode=f"rerank(length{option}, temperature=2)")
        for option in ("", "(tokenize=zh)", "(tokenize=13a)")
    )
    assert usual == zh != at_spaces


@pytest.mark.parametrize("had", ["13a", "zh"])
def test_an_old_run_resumes_with_what_it_had(cli, task, tmp_path, had):
    """Its reward was split by 13a whatever the setting, which was for dev BLEU alone."""
    run = RunFolder(tmp_path / "run")
    flags = ["--task", task, "--pair", "en-zh", "--bleu-tokenize", had, "--reward", "length"]
    cli("train", "mle", *flags, *SMALL, "--lr", 0.01, "--steps", 25, "--out", run.path)
    description, tree = run.description(), load_tree(run.last, FORMAT_VERSION)
    del description["reward_tokenize"], tree["bleu_tokenize"]
    (run.path / "run.json").write_text(json.dumps(description))
    save_tree(run.last, tree, FORMAT_VERSION)
    assert "tok:zh" in evaluate(run.last).scores.signature
    for steps in (26, 27):
        assert (
            "without spaces"
            in cli("train", "mle", "--resume", "--steps", steps, "--out", run.path).err
        )
        last, hypotheses = run.metrics()[-1], evaluate(run.last).hypotheses
        words = [len(BLEU().tokenizer(text).split()) for text in hypotheses]
        assert f"tok:{had}" in last["dev_signature"] and last["dev_reward"] == sum(words) / 2


def test_a_run_does_not_fall_back_to_characters_half_way(cli, task, tmp_path, without_mecab):
    run = RunFolder(tmp_path / "run")
    flags = [
        "--task",
        task,
        "--pair",
        "en-ja",
        "--bleu-tokenize",
        "ja-mecab",
        *SMALL,
        "--out",
        run.path,
    ]
    assert "sacrebleu[ja]" in cli("train", "mle", *flags, "--steps", 1).err
    assert cli("train", "mle", *flags, "--steps", 2, "--resume").status == 0
    description = run.description()
    assert description["settings"]["bleu_tokenize"] == "char"
    description["settings"]["bleu_tokenize"] = "ja-mecab"
    (run.path / "run.json").write_text(json.dumps(description))
    refused = cli("train", "mle", "--resume", "--steps", 3, "--out", run.path)
    assert refused.status == 1 and "sacrebleu[ja]" in refused.err
