"""The `fleetfit` command, and `python -m fleetfit`."""


def main() -> None:
    """Import the command line only here, so that Ctrl-C ends even its start-up quietly."""
    try:
        from fleetfit.cli.main import main as command_line

        command_line()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
