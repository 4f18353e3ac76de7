"""Functions that the `run_scenario` fixture calls in a subprocess. Each takes the backend's forward type first."""

from importlib.util import find_spec

if find_spec("MNN") is None:
    import pytest

    pytest.skip("NOT RUN INSIDE MNN: pip install MNN==3.6.1", allow_module_level=True)
