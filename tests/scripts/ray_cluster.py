"""A Ray cluster on the loopback interface: a head with no CPU, and two nodes with one each.

It prints its address, and ends when its standard input does. A line there adds a node with that line as its
PYTHONPATH's first entry, and the line `remove` takes the newest node away.
"""

import os
import sys
from unittest import mock

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Otherwise Ray finds its own address by routing to a public DNS server, and listens on every interface.
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"

# Where Ray finds a TPU it asks Google's metadata server about it. A count that is given is not looked for.
NODE = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "resources": {"TPU": 0}, "include_log_monitor": False}

# Even with the dashboard and usage statistics off, the API server asks three clouds' metadata servers where it is.
with mock.patch.object(Node, "start_api_server"):
    cluster = Cluster(initialize_head=False)
    cluster.add_node(**NODE, num_cpus=0, include_dashboard=False, no_monitor=True)
nodes = [cluster.add_node(**NODE) for _ in range(2)]
print(cluster.address, flush=True)
for line in map(str.strip, sys.stdin):
    if line == "remove":
        cluster.remove_node(nodes.pop(), allow_graceful=True)
    else:
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join([line, os.environ.get("PYTHONPATH", line)])):
            nodes.append(cluster.add_node(**NODE))
    print("done", flush=True)
cluster.shutdown()
