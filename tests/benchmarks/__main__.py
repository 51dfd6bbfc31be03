"""`./run bench [PART...]`: speed and memory. Every ratio compares times from the same run."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version

PARTS = (
    "transforms",
    "one_example",
    "growth",
    "documents",
    "probing",
    "chats",
    "batches",
    "runs",
    "audit",
    "views",
    "controls",
)


def main():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    libraries = ", ".join(f"{n} {version(n)}" for n in ("torch", "transformers", "tokenizers"))
    cores = f"{os.cpu_count()} {platform.machine()} cores"
    print(f"{cores}, Python {platform.python_version()}, {libraries}")
    for part in parts:
        print(flush=True)
        import_module(f"tests.benchmarks.{part}").main()


if __name__ == "__main__":
    main()
