"""Plain Stable-Baselines3 from the warm start: python examples/sb3_ppo.py [TIMESTEPS]"""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule

from mtgym_agents.sb3 import BleuCallback, DecoderPolicy, TranslationVecEnv, to_checkpoint

timesteps = int(sys.argv[1]) if sys.argv[1:] else 400_000
env = TranslationVecEnv(num_envs=128)
policy_kwargs = {"init": "pretrained", "temperature": 0.8, "relative_entropy": True}
rollout = {"n_steps": 16, "batch_size": 16 * 128, "n_epochs": 2, "gamma": 1.0, "ent_coef": 0.1}
model = PPO(
    DecoderPolicy, env, LinearSchedule(5e-4, 0, 1), policy_kwargs=policy_kwargs, seed=1, **rollout
)
bleu = BleuCallback(every=100_000)
model.learn(timesteps, callback=bleu)
to_checkpoint(model).save("ppo.safetensors")  # for mtgym evaluate, translate and --init
print("dev BLEU:", *(f"{scores.bleu:.2f}" for _, scores in bleu.history))
