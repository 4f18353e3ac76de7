"""Installs or loads a generated backend into MNN, and runs models and tests on it."""
