"""The subprocess of the `run_scenario` fixture: python call_scenario.py CALL_FILE

CALL_FILE holds a pickled function, a plug-in path and arguments. Its directory becomes the working directory.
"""

import os
import pickle
import sys
from pathlib import Path

import MNN

import generator
from generator.mnn.modules import CPU_FORWARD_TYPE


def main(call_file):
    assert MNN.version() == "3.6.1"
    scenario, plugin, arguments = pickle.loads(call_file.read_bytes())
    os.chdir(call_file.parent)
    scenario(CPU_FORWARD_TYPE if plugin is None else generator.load(plugin), *arguments)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
