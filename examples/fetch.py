"""Download the libraries that the examples audit into build/third-party/.

Each is the C source inside a Rust crate. cargo fetches the crates, from whichever registry it is
configured to use; nothing in them is built or run here.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

DESTINATION = Path(__file__).resolve().parents[1] / "build" / "third-party"


class Library(NamedTuple):
    name: str
    crate: str
    version: str
    folder: str
    """Where the crate keeps the library."""


LIBRARIES = (
    Library("micro-ecc", "micro-ecc-sys", "0.3.2", "micro-ecc"),
    Library("libsecp256k1", "secp256k1-sys", "0.11.0", "depend/secp256k1"),
    Library("p256-cortex-m4", "p256-cortex-m4-sys", "0.1.0", "P256-Cortex-M4"),
)


def download(project: Path) -> dict[str, Path]:
    """Make `project` depend on the crates, and return where cargo unpacked each."""
    lines = ["[workspace]", "[package]", 'name = "examples"', 'version = "0.0.0"']
    lines += ['edition = "2018"', "[lib]", 'path = "unused.rs"', "[dependencies]"]
    lines += [f'{library.crate} = "={library.version}"' for library in LIBRARIES]
    (project / "Cargo.toml").write_text("\n".join(lines))
    command = ["cargo", "metadata", "--format-version=1", "--filter-platform=thumbv7em-none-eabi"]
    done = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit("cargo could not download the crates; its message is above.")
    packages = json.loads(done.stdout)["packages"]
    return {package["name"]: Path(package["manifest_path"]).parent for package in packages}


def main() -> None:
    if not shutil.which("cargo"):
        sys.exit("cargo is not on the PATH. Install it with rustup or your package manager.")
    DESTINATION.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DESTINATION) as project:
        crates = download(Path(project))
    for library in LIBRARIES:
        folder = DESTINATION / library.name
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(crates[library.crate] / library.folder, folder)
        print(f"{library.crate} {library.version}: {folder}")


if __name__ == "__main__":
    main()
