"""`python -m sqlfe` is the `sqlfe` command."""

from sqlfe.cli import main

if __name__ == "__main__":
    main()
