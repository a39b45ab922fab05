from mtgym.bench.plan.config import Track as Track
