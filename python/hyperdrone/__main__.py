"""`python -m hyperdrone`, the same as the `hyperdrone` command."""

from ._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
