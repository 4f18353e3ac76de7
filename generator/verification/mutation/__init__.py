"""Mutation testing: injects bugs into the C++ sources, to measure how many of them the tests detect."""
