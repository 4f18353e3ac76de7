"""Checks the seeds that it reads from stdin, one per line: python -u -m graphs.worker PLUGIN [PRECISION]

Its own lines start with "@", among those of MNN and of the backend's trace.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from graphs.check import build_graph, check_graph
from graphs.graph import format_node

import generator


def main(plugin, precision=None):
    forward_type = generator.load(plugin)
    with TemporaryDirectory() as directory:
        for line in sys.stdin:
            graph = build_graph(int(line), Path(directory))
            print("\n@built")
            mismatch, names, errors = check_graph(graph, forward_type, precision or graph.precision)
            listing = [format_node(node, names) for node in graph.nodes]
            listing.append("outputs: " + " ".join(names[tensor] for tensor in graph.outputs))
            result = {"precision": graph.precision, "mismatch": mismatch, "errors": errors, "listing": listing}
            print(f"\n@done {json.dumps(result)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
