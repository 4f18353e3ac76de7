"""Loads the plug-in in workers only: a process that has initialised the GPU's driver cannot fork one that uses it."""

from functools import cache

from conformance.worker import Worker, WorkerError

import generator
from generator.mnn.log_parser import is_backend_missing
from generator.mnn.modules import CPU_FORWARD_TYPE, create_runtime_manager
from generator.support.errors import UserError


@cache
def get_forward_type(plugin):
    """`plugin` is a path, or None for MNN's CPU backend."""
    return CPU_FORWARD_TYPE if plugin is None else generator.load(plugin)


def create_runtime(plugin):
    create_runtime_manager(get_forward_type(plugin), "high")


def require_device(log):
    """Without a device MNN runs everything on the CPU, and every case would pass."""
    if is_backend_missing(log):
        raise UserError(f"the plug-in found no device to run on: {log.strip()}")


def validate_plugin(plugin, timeout):
    with Worker(timeout) as worker:
        try:
            worker.call(create_runtime, plugin)
        except WorkerError as error:
            raise UserError(worker.describe_failure(error)) from error
        require_device(worker.log)
