"""fetch_conda.py FOLDER SPEC...: installs from conda-forge, on a machine that has no conda."""

import asyncio
import sys

import rattler


async def main(folder: str, specs: "list[str]") -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
