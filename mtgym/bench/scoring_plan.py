from mtgym.bench.plan.scoring import Spelled as Spelled
from mtgym.bench.plan.scoring import TestSet as TestSet
