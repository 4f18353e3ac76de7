"""The exit statuses of node_conformance.py and model_conformance.py."""

import sys

from generator.support.errors import UserError


def run_and_exit(main):
    """Exits with the status that `main` returns, or with 2 if it raises a UserError."""
    try:
        sys.exit(main())
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
