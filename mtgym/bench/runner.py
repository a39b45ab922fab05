from mtgym.bench.run.stages import is_superseded as is_superseded
