"""Run a benchmark on two Ray nodes and their head, on loopback, and kill a node while it trains.

    python ray_nodes.py CONFIG OUT SCRATCH

Ray's defaults reach outside the machine in two ways, and both are turned off here.
"""

import json
import os
import sys
import threading
from pathlib import Path

# The nodes may not open the project's folder, as if it were on another machine.
NO_SHARED_DISK = """
import sys

def refuse(event, arguments):
    if event in ("open", "os.chdir") and str(arguments[0]).startswith({home!r}):
        raise PermissionError(f"A node opened {{arguments[0]}}")

sys.addaudithook(refuse)
"""


def main(config, out, scratch):
    os.environ |= {
        # Otherwise 127.0.0.1 is replaced by the address that has a route to a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_TMPDIR": str(scratch),
        "STALL_MARKER": str(scratch / "stalled"),
        "RAY_enable_metrics_collection": "0",
        "RAY_worker_niceness": "0",  # beside other tests, workers would starve
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_health_check_period_ms": "300",  # to notice the dead node soon
    }
    (scratch / "sitecustomize.py").write_text(NO_SHARED_DISK.format(home=str(config.parent)))
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(scratch), inherited)))

    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    from mtgym.bench import run_benchmark
    from mtgym.bench.run.scheduler import Watcher
    from small_benchmarks import stalled, wait_until

    # Even without a dashboard and statistics, this server asks the clouds' metadata addresses.
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster(enable_token_auth=False)
    node = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "no_monitor": True}
    cluster.add_node(num_cpus=0, include_log_monitor=False, **node)
    nodes, steps = {}, []
    for name in "AB":
        os.environ["NODE"] = name
        nodes[name] = cluster.add_node(num_cpus=1, **node)

    class Steps(Watcher):
        def on_step(self, label, record):
            if label.startswith("Mine") and label.endswith("seed 2") and "dev_bleu" in record:
                steps.append(record["steps"])

    def kill_a_node():
        _, name = stalled(scratch / "stalled")
        wait_until(lambda: 3 in steps)
        cluster.remove_node(nodes[name], allow_graceful=False)

    threading.Thread(target=kill_a_node, daemon=True).start()
    try:
        run_benchmark(config, out, Steps(), ray=cluster.address)
    finally:
        cluster.shutdown()
    (scratch / "evaluated.json").write_text(json.dumps(steps))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
