from mtgym.bench.plan.jobs import Job as Job
