"""From an implementation to the firmware that the simulator judges."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from leaklab.targets.build.cache import as_file
from leaklab.targets.build.compile_commands import Command, command_warnings, read_commands
from leaklab.targets.build.core_choice import Cores, choose_board, core_warnings
from leaklab.targets.build.entry_points import ambiguous, symbol_of, undefined
from leaklab.targets.build.flash_image import image_source
from leaklab.targets.build.link import link
from leaklab.targets.build.objects import contents, defined, steady_copy
from leaklab.targets.build.toolchain import Toolchain
from leaklab.targets.cores.boards import DEFAULT_BOARD, Board, load_board
from leaklab.targets.operations import Operation
from leaklab.targets.operations.base import SEED
from leaklab.targets.operations.manifest import (
    FIRMWARE,
    Implementation,
    Manifest,
    is_source,
    load_implementation,
)
from leaklab.targets.program.attributes import BuiltFor
from leaklab.targets.program.elf import Program, is_executable, read_binary, symbol_values
from leaklab.targets.program.intel_hex import HEX_SUFFIXES
from leaklab.targets.program.requests import SECRET, TRIGGER_HIGH, TRIGGER_LOW, requests
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

RUNTIME = FIRMWARE / "runtime"


@dataclass(frozen=True)
class Target:
    """What to build, and for what."""

    implementation: Implementation
    operation: Operation
    board: Board
    toolchain: Toolchain
    cores: Cores = field(default_factory=dict)
    """What the files that are built already, and assembly with `.cpu`, say that they are for."""
    assumed: bool = False
    """Nobody named the board."""
    hard_float: bool = False
    """Some file has that calling convention, so the rest is built to match."""
    commands: dict[Path, Command] = field(default_factory=dict)

    @staticmethod
    def load(
        target: str | Path | Implementation,
        *,
        modulus: str | int | None = None,
        board: str | Path | None = None,
        compiler: str | None = None,
        level: str | int | None = None,
        randomness: bool = True,
    ) -> "Target":
        """Resolve the names that a user gives. What is left out comes from the manifest.

        Where that names no board either, the files say which core they are for.
        """
        implementation = target if isinstance(target, Implementation) else described(target)
        operation, manifest = implementation.bind(modulus, randomness), implementation.manifest
        commands = read_commands(implementation)
        usual = next(iter(commands.values()), Command(optimisation="-O2"))
        level = manifest.opt if level is None else level
        toolchain = Toolchain.find(
            compiler or manifest.compiler or usual.compiler,
            usual.level if level is None else str(level),
        )
        board = board or implementation.board
        found = Target(
            implementation,
            operation,
            load_board(str(board or DEFAULT_BOARD)),
            replace(toolchain, per_file=level is None and bool(commands)),
            assumed=not board,
            commands=commands,
        )
        built = dict(found._built_for())
        cores = {
            path: frozenset(filter(None, (it.core for it in each))) for path, each in built.items()
        }
        hard_float = any(it.hard_float for each in built.values() for it in each)
        chosen = found.board if board else choose_board(cores)
        return replace(found, board=chosen, cores=cores, hard_float=hard_float)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences to show beside its verdicts: where it is not judged as it was built."""
        wrong_core = core_warnings(self.cores, self.board, self.assumed)
        return (*wrong_core, *command_warnings(self.commands))

    @property
    def tools(self) -> Toolchain:
        """The toolchain, with the calling convention of the user's files."""
        return replace(self.toolchain, hard_float=self.hard_float and self.board.fpu)

    @property
    def name(self) -> str:
        return self.implementation.name

    @property
    def symbols(self) -> list[str]:
        """The measured function, then the set-up function if there is one."""
        manifest = self.implementation.manifest
        return [manifest.function, *filter(None, [manifest.setup])]

    @property
    def entries(self) -> list[str]:
        """Every function that the simulator calls."""
        return [*self.symbols, *filter(None, [self.implementation.manifest.prepare])]

    @property
    def prebuilt(self) -> Path | None:
        """The linked ELF file, when the user brought one."""
        first, *others = self.implementation.sources
        if others or is_source(first) or self.implementation.manifest.by_address:
            return None
        return first if is_executable(first) else None

    @property
    def compiles(self) -> bool:
        """Whether the compiler and its level matter: not all of it is built already."""
        implementation = self.implementation
        return bool(implementation.parts) or any(map(is_source, implementation.sources))

    def objects(self) -> dict[Path, Path]:
        """The object file or archive of each source. Parts may share one, which is linked once."""
        objects, implementation = {}, self.implementation
        if implementation.manifest.by_address:
            source = image_source(implementation, self.board)
            return {implementation.sources[0]: self.tools.compile(source, self.board)}
        for source, flags in dict(self._sources(implementation)).items():
            if is_source(source):
                objects[source] = self.tools.compile(source, self.board, flags)
            elif is_executable(source):
                raise LeaklabError(f"{source} is already linked, so it must be the only source.")
            else:
                self._check_convention(source)
                objects[source] = steady_copy(source)
        return objects

    def _check_convention(self, path: Path) -> None:
        """lld would link the two ways of passing floating-point arguments without a word."""
        built = contents(path).built_for if self.hard_float else frozenset()
        if not self.board.fpu and any(each.hard_float for each in built):
            raise UnsupportedError(
                f"{path.name} is built with -mfloat-abi=hard, and the board {self.board.name} "
                "has no FPU. Choose one that has, such as --board m4."
            )
        if any(each.soft_float for each in built) and not any(each.hard_float for each in built):
            raise LeaklabError(
                f"{path.name} is built without -mfloat-abi=hard, and other files with it. "
                "Build them all one way."
            )

    def runtime(self) -> list[Path]:
        """Object files of the C runtime. All levels share them."""
        toolchain, ram = replace(self.tools, level="2", per_file=False), self.board.ram.size
        manifest = self.implementation.manifest
        heap = manifest.heap or ram // 4
        built = _runtime(toolchain, self.board, heap, manifest.is_main, toolchain.fingerprint)
        return [as_file(".o", data) for data in built]

    def _sources(self, implementation: Implementation) -> Iterator[tuple[Path, list[str]]]:
        for part in implementation.parts.values():
            yield from self._sources(part)
        flags = preprocessor_flags(implementation, self.operation.secret_words, self.board.ram.size)
        for source in implementation.sources:
            yield source, [*self.recorded_flags(source), *flags]

    def recorded_flags(self, source: Path) -> list[str]:
        """Those that compile_commands.json has for it."""
        if not (command := self.commands.get(source)):
            return []
        return [*[command.optimisation] * self.toolchain.per_file, *command.flags]

    def _built_for(self) -> Iterator[tuple[Path, frozenset[BuiltFor]]]:
        for source, flags in self._sources(self.implementation):
            if source.suffix.lower() in HEX_SUFFIXES:
                if not self.implementation.manifest.by_address:
                    raise LeaklabError(
                        f"{source.name} has no symbols. Name it in a manifest, with the "
                        "function's address as `function`."
                    )
            elif not is_source(source):
                yield source, contents(source).built_for
            elif (command := self.commands.get(source)) and command.core:
                yield source, frozenset([BuiltFor(command.core, command.hard_float)])
            elif source.suffix.lower() == ".s" and not source.is_relative_to(FIRMWARE):
                with suppress(LeaklabError):  # The build will say why.
                    found = contents(self.toolchain.compile(source, self.board, flags)).built_for
                    if found != {BuiltFor(self.board.core)} or b".cpu" in source.read_bytes():
                        yield source, found


def described(target: str | Path) -> Implementation:
    """As `load_implementation`, but a file without a manifest may also be a test program.

    It is one if it defines `main`, and either marks secrets or is unlinked and has no `invert`.
    """
    found = load_implementation(target)
    if found.manifest.model_fields_set != {"sources"} or Path(target).suffix.lower() == ".toml":
        return found
    file = built = found.sources[0]
    if b"main" not in read_binary(file):
        return found
    try:
        built = Toolchain.find().compile(file, load_board()) if is_source(file) else file
        own, marks = defined(built), SECRET in built.read_bytes()
        is_test = "main" in own and (marks or not ("invert" in own or is_executable(built)))
    except LeaklabError:  # It may need another core. If not, the build will say why.
        is_test = b"invert" not in read_binary(file)
    main = found.manifest.model_copy(update={"function": "main"})
    return replace(found, manifest=main) if is_test else found


class Compilation(BaseModel, frozen=True):
    name: str
    version: str
    flags: list[str]


class Build(BaseModel, frozen=True):
    """What firmware is and how it was made. Reports and stores keep it under these keys."""

    name: str
    summary: str
    operation: str
    claims: str
    algorithm: str | None
    modulus: str | None
    modulus_name: str | None
    board: str
    core: str
    compiler: Compilation
    firmware_sha256: str


@dataclass(frozen=True)
class Firmware:
    """A target, built."""

    target: Target
    program: Program
    reference: "Firmware | None" = None
    """The manifest's reference function, linked apart."""
    seed_address: int | None = None
    """Of the state of the runtime's random source, if that is used."""

    @cached_property
    def marks_secrets(self) -> bool:
        return bool(requests(self.program, SECRET))

    @cached_property
    def triggers(self) -> dict[int, bool]:
        """Where the trigger is set, and whether it goes high there."""
        return {
            address: request == TRIGGER_HIGH
            for request in (TRIGGER_HIGH, TRIGGER_LOW)
            for address in requests(self.program, request)
        }

    @property
    def build(self) -> Build:
        target, toolchain = self.target, self.target.tools
        manifest = target.implementation.manifest
        if target.compiles:
            recorded = (flag for path in target.commands for flag in target.recorded_flags(path))
            flags = [*toolchain.flags(target.board), *dict.fromkeys(recorded), *manifest.flags]
            compiler = Compilation(name=toolchain.compiler, version=toolchain.version, flags=flags)
        else:
            compiler = Compilation(name="prebuilt", version=self.program.producer(), flags=[])
        return Build(
            name=target.name,
            summary=manifest.summary,
            operation=manifest.kind,
            claims=target.implementation.claims,
            algorithm=manifest.algorithm,
            **target.operation.provenance(),
            board=target.board.name,
            core=target.board.core,
            compiler=compiler,
            firmware_sha256=self.program.sha256,
        )

    def provenance(self) -> dict[str, Any]:
        return self.build.model_dump()


def build(target: Target, objects: Mapping[Path, Path] | None = None) -> Firmware:
    """Compile, unless its `objects` are given, and link. The user's ELF file is taken as it is."""
    if objects is None:
        objects = {} if target.prebuilt else target.objects()
    program, manifest = _program(target, objects), target.implementation.manifest
    reference = None
    if manifest.reference:
        twin = manifest.model_copy(update={"function": manifest.reference, "reference": None})
        implementation = replace(target.implementation, manifest=twin)
        reference = build(replace(target, implementation=implementation), objects)
    seed = symbol_values(program.path).get(SEED) if "leaklab_random" in program.functions else None
    firmware, operation = Firmware(target, program, reference, seed), target.operation
    operation.seeded = seed is not None or any(it.reads == "random" for it in manifest.peripherals)
    if not (operation.varies or firmware.marks_secrets or manifest.is_main):
        raise LeaklabError(
            f"{target.name}: no argument has the role secret or shared, and the code neither "
            "marks a secret nor draws one, so nothing could leak."
        )
    return firmware


def firmware_at(path: Path, entry: int, modulus: str | int | None, board: str) -> Firmware:
    """A HEX or ELF file, with the function at `entry` called as `invert`."""
    if not 0 <= entry < 1 << 32:
        raise LeaklabError(f"The entry {entry:#x} is no address.")
    manifest = Manifest(sources=[path.name], function=hex(entry))
    implementation = Implementation(path.stem, manifest, path.parent.resolve())
    return build(Target.load(implementation, modulus=modulus, board=board))


def _program(target: Target, objects: Mapping[Path, Path]) -> Program:
    if not (path := target.prebuilt):
        own, script = defined(*objects.values()), (RUNTIME / "simulation.ld").read_text()
        keep = [symbol_of(function, own, target.name) for function in target.entries]
        path = link(target.tools, target.board, objects, target.runtime(), script, keep)
    program = Program(path)
    for function in target.entries:
        if not (found := program.definitions(function)):
            raise undefined(function, program.functions, target.name)
        if len(found) > 1:
            raise ambiguous(function, [each.name for each in found], target.name)
    return program


@cache
def _runtime(
    toolchain: Toolchain, board: Board, heap: int, main: bool, fingerprint: str
) -> list[bytes]:
    """It is part of leaklab, so a process reads it once, as it does its Python."""
    macros = {"heap.c": [f"-DHEAP_BYTES={heap}"], "harness.c": ["-DIN_MAIN"] * main}
    return [
        toolchain.compile(c, board, ["-fno-builtin", *macros.get(c.name, [])]).read_bytes()
        for c in sorted(RUNTIME.glob("*.c"))
    ]


def preprocessor_flags(implementation: Implementation, words: int, ram: int) -> list[str]:
    """Its -I, -D and own flags. Each part gives MACRO, and MACRO_SETUP and MACRO_SHARED if so."""
    defines = {
        name: str(value).replace("{words}", str(words)).replace("{ram}", str(ram))
        for name, value in implementation.manifest.defines.items()
    }
    for macro, part in implementation.parts.items():
        defines[macro] = part.manifest.function
        if part.manifest.setup:
            defines[f"{macro}_SETUP"] = part.manifest.setup
        if part.manifest.shared:
            defines[f"{macro}_SHARED"] = "1"
    folders = [f"-I{folder}" for folder in implementation.include]
    macros = [f"-D{name}={value}" for name, value in defines.items()]
    return [*folders, *macros, *implementation.manifest.flags]
