"""Download the libraries that the examples audit into build/third-party/.

Some are the C source inside a Rust crate, and some are Debian source packages. cargo and apt fetch
them from whichever mirror they are configured to use. Nothing in them is built or run here, and
the system's apt configuration is left alone.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DESTINATION = Path(__file__).resolve().parents[2] / "build" / "third-party"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Crate(NamedTuple):
    name: str
    crate: str
    version: str
    folder: str
    """Where the crate keeps the library."""


class DebianSource(NamedTuple):
    name: str
    package: str
    suite: str
    version: str
    """The one that the docs describe. A suite offers only its newest."""


CRATES = (
    Crate("micro-ecc", "micro-ecc-sys", "0.3.2", "micro-ecc"),
    Crate("libsecp256k1", "secp256k1-sys", "0.11.0", "depend/secp256k1"),
    Crate("p256-cortex-m4", "p256-cortex-m4-sys", "0.1.0", "P256-Cortex-M4"),
)
DEBIAN_SOURCES = (
    DebianSource("mbedtls-2", "mbedtls", "bookworm", "2.28.3"),
    DebianSource("mbedtls-3", "mbedtls", "trixie", "3.6.6"),
    DebianSource("bearssl", "bearssl", "bookworm", "0.6+dfsg.1"),
    DebianSource("libsecp256k1-debian", "libsecp256k1", "trixie", "0.5.0"),
)


class FetchError(Exception):
    pass


def run(command: list[str], folder: Path) -> str:
    if not shutil.which(command[0]):
        raise FetchError(f"{command[0]} is not on the PATH.")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise FetchError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def from_cargo(wanted: list[Crate], project: Path) -> Iterator[tuple[str, Path]]:
    """Make `project` depend on the crates, and say where cargo unpacked each."""
    lines = ["[workspace]", "[package]", 'name = "examples"', 'version = "0.0.0"']
    lines += ['edition = "2018"', "[lib]", 'path = "unused.rs"', "[dependencies]"]
    lines += [f'{each.crate} = "={each.version}"' for each in wanted]
    (project / "Cargo.toml").write_text("\n".join(lines))
    command = ["cargo", "metadata", "--format-version=1", "--filter-platform=thumbv7em-none-eabi"]
    packages = json.loads(run(command, project))["packages"]
    folders = {package["name"]: Path(package["manifest_path"]).parent for package in packages}
    for each in wanted:
        yield each.name, folders[each.crate] / each.folder


def from_debian(wanted: list[DebianSource], state: Path) -> Iterator[tuple[str, Path]]:
    """Run apt on lists of its own, in `state`, and say where it unpacked each package."""
    mirror, suites = debian_mirror(state), sorted({each.suite for each in wanted})
    lines = [f"deb-src [signed-by={KEYRING}] {mirror} {suite} main\n" for suite in suites]
    (state / "sources.list").write_text("".join(lines))
    apt = ["apt-get", f"-oDir::Etc::SourceList={state / 'sources.list'}"]
    for option in ("Etc::SourceParts", "State::Lists", "Cache"):
        folder = state / option.rpartition(":")[2]
        (folder / "partial").mkdir(parents=True)
        apt.append(f"-oDir::{option}={folder}")
    run([*apt, "update"], state)
    for each in wanted:
        (state / each.name).mkdir()
        run([*apt, "source", "--only-source", f"{each.package}/{each.suite}"], state / each.name)
        (unpacked,) = (path for path in (state / each.name).iterdir() if path.is_dir())
        if unpacked.name != f"{each.package}-{each.version}":
            print(f"Debian now has {unpacked.name}, not {each.version}: findings may differ.")
        yield each.name, unpacked


def debian_mirror(folder: Path) -> str:
    """DEBIAN_MIRROR, or else the one that apt is configured with."""
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        return mirror
    uris = run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"], folder)
    if found := re.search(r"^\S+/debian(\.list)?/?$", uris, re.MULTILINE):
        return found[0]
    raise FetchError("apt has no Debian mirror here. Give one's address in DEBIAN_MIRROR.")


def fetch() -> bool:
    """Get each library that is not there yet. False if some could not be had."""
    DESTINATION.mkdir(parents=True, exist_ok=True)
    complete = True
    for libraries, download in ((CRATES, from_cargo), (DEBIAN_SOURCES, from_debian)):
        wanted = [each for each in libraries if not (DESTINATION / each.name).exists()]
        names = ", ".join(each.name for each in wanted)
        if not wanted:
            continue
        print(f"Fetching {names}", flush=True)
        try:
            with tempfile.TemporaryDirectory(dir=DESTINATION) as scratch:
                for name, folder in download(wanted, Path(scratch)):
                    copy = shutil.copytree(folder, Path(scratch, "copy"), symlinks=True)
                    copy.rename(DESTINATION / name)
        except FetchError as error:
            print(f"Cannot fetch {names}: {error}", file=sys.stderr)
            complete = False
    return complete


if __name__ == "__main__":
    sys.exit(0 if fetch() else 2)
