"""`python -m aqua_kit`: the `aqua-kit` command, where it is not on PATH."""

from aqua_kit.launch import launch

if __name__ == "__main__":
    launch()
