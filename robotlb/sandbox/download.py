"""Installs one conda-forge package: `python -m robotlb.sandbox.download SPEC PREFIX CACHE`.

It runs in a process of its own, because rattler's threads cannot be interrupted and its index
takes over 100 MiB.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

# The server package depends on these, but the API server runs without them.
_UNNEEDED = {"kubernetes-node", "kubernetes-client"}


async def install(spec: str, prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    unneeded = _UNNEEDED - {spec.split()[0]}
    # Inside the prefix, so that what an interrupted download leaves is cleared with it.
    archives = prefix / ".downloads"
    await rattler.install(
        [record for record in records if record.name.normalized not in unneeded],
        prefix,
        cache_dir=archives,
        execute_link_scripts=False,
        show_progress=False,
    )
    shutil.rmtree(archives)


def main() -> None:
    spec, prefix, cache = sys.argv[1:]
    status = 0
    try:
        asyncio.run(install(spec, Path(prefix), Path(cache)))
    except Exception as error:  # rattler's exceptions share no base class.
        print(f"{type(error).__name__}: {error}", flush=True)
        status = 1
    # rattler's threads may still call into the interpreter while it shuts down.
    os._exit(status)


if __name__ == "__main__":
    main()
