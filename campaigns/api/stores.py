"""Opening, converting, describing, drawing, preparing and aligning traces."""

import json
import re
import warnings
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from leaklab.campaigns.api.shown import Shown
from leaklab.campaigns.api.values import Location, Names, Span, Steps, bounds, several, window
from leaklab.capture import formats
from leaklab.capture.store import Store
from leaklab.capture.store.describe import contents, describe
from leaklab.capture.traces import open_traces
from leaklab.targets.support.errors import LeaklabError, Note, choice
from leaklab.targets.support.progress import Progress, part, quiet

if TYPE_CHECKING:
    from leaklab.campaigns.report.figures import Plot

Traces = Store | Location
"""A store, or anything that `open` takes."""


def open(store: Traces, **options: Any) -> Store:
    """A store, or any trace file or folder, with the `options` of `import_traces`.

    A file is converted into a temporary store, which lasts as long as the object.

    >>> np.save("scope.npy", np.tile(np.arange(100), (4, 1)))
    >>> leaklab.open("scope.npy").samples[:2, 10:13].tolist()
    [[10, 11, 12], [10, 11, 12]]
    """
    if isinstance(store, Store) and not options:
        return store
    stack = ExitStack()
    path = store.path if isinstance(store, Store) else Path(store)
    opened = stack.enter_context(open_traces(path, **options))
    weakref.finalize(opened, stack.close)
    if opened.path != path:
        tell(opened.metadata.notes)
    return opened


def import_traces(
    files: Names,
    out: Location,
    *,
    format: str | None = None,
    dtype: str | None = None,
    length: int | None = None,
    channel: str | int | None = None,
    transpose: bool = False,
    field: Mapping[str, Location] | str | Iterable[str] | None = None,
    traces: int | None = None,
    clip: float | None = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Store:
    """Make the store `out` from a trace file, several, or a folder: `leaklab import`.

    `field` maps names to files with a value for each trace, or to the traces' own fields, as in
    {"plaintext": "data:0-15"}. Bare samples need `dtype` and `length`. Each choice that was made
    for you comes as a warning.

    >>> np.save("scope.npy", np.eye(4, 100))
    >>> np.save("classes.npy", [0, 1, 1, 0])
    >>> store = leaklab.import_traces("scope.npy", "s.zarr", field={"classes": "classes.npy"})
    >>> store.fields["classes"].tolist()
    [0, 1, 1, 0]
    """
    if not isinstance(field, Mapping):
        if wrong := [text for text in several(field) if "=" not in text]:
            raise LeaklabError(f"--field takes NAME=FILE or NAME=FIELD, not {wrong[0]}")
        pairs = [text.split("=", 1) for text in several(field)]
        if len(field := dict(pairs)) < len(pairs):
            raise LeaklabError("--field names a field twice")
    store = formats.import_traces(
        several(files),
        out,
        format=format,
        dtype=dtype,
        length=length,
        channel=None if channel is None else str(channel),
        transpose=transpose,
        fields=field,
        traces=traces,
        clip=clip,
        overwrite=overwrite,
        progress=part(progress, 0, 1, "Importing"),
    )
    tell(store.metadata.notes)
    return store


def export(
    store: Traces,
    out: Location,
    *,
    samples: Span | None = None,
    prepare: Steps = None,
    pad: bool = False,
    field: str | None = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Path:
    """Write the traces, or one `field`, to a .npy, .trs, .h5 or .ets file for other tools.

    >>> np.load(leaklab.export(aes, "aes.npy", samples="10:30")).shape
    (200, 20)
    """
    store = prepared(store, prepare, progress)
    span, share = window(samples, store.shortest), part(progress, 0, 1, "Exporting")
    tell(
        formats.export_traces(
            store, Path(out), window=span, pad=pad, field=field, overwrite=overwrite, progress=share
        )
    )
    return Path(out)


class Info(Shown, dict[str, Any]):
    """The keys of `leaklab info --json`."""

    def __init__(self, store: Store) -> None:
        super().__init__(describe(store))
        self._contents = contents(store)

    @property
    def headline(self) -> str:
        return self._contents.partition("\n")[0]

    def __str__(self) -> str:
        facts = json.dumps(self["provenance"] | self["tally"], indent=2, ensure_ascii=False)
        return f"{self._contents}\n{facts}"

    def to_json(self) -> dict[str, Any]:
        return dict(self)


def info(store: Traces, *, verify: bool = False) -> Info:
    """What a store holds and where it came from. `verify` raises if any chunk is damaged.

    >>> leaklab.info(aes, verify=True)["samples"]
    {'min': 50, 'max': 50}
    """
    store = open(store)
    if verify:
        store.verify()
    return Info(store)


def plot(
    store: Traces,
    *,
    traces: Span | int | list[int] | range | None = None,
    samples: Span | None = None,
    prepare: Steps = None,
    out: Location | None = None,
) -> "Plot":
    """A matplotlib figure of some traces, by default the first five. `out` saves it too.

    >>> len(leaklab.plot(aes, traces=[0, 3], samples=(0, 40)).axes[0].lines)
    2
    """
    from leaklab.campaigns.report import prepare_folder
    from leaklab.campaigns.report.traces import traces_plot

    store = prepared(store, prepare)
    if isinstance(traces, str) and re.fullmatch(r"\d+(,\d+)*", traces):
        traces = [*map(int, traces.split(","))]
    elif isinstance(traces, str | slice | tuple):
        first, stop = bounds(traces)
        traces = range(first, len(store) if stop is None else stop)
    chosen = None if traces is None else traces if isinstance(traces, range) else several(traces)
    figure = traces_plot(store, chosen, window(samples, store.longest))
    if out:
        prepare_folder(Path(out).parent)
        figure.save(out)
    return figure


def align(
    store: Traces,
    out: Location,
    *,
    method: str = "static",
    reference: int = 0,
    samples: Span | None = None,
    max_shift: int | None = None,
    prepare: Steps = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Store:
    """Line the traces up, into the new store `out`, and draw before and after in `out`.png.

    >>> np.save("bumps.npy", [np.roll(np.sinc(np.arange(-200, 200) / 5), k) for k in (0, 3, -4)])
    >>> peaks = leaklab.align("bumps.npy", "lined-up.zarr", max_shift=9).samples[:].argmax(axis=1)
    >>> len(set(peaks))
    1
    """
    from leaklab.campaigns.report.traces import alignment_plot
    from leaklab.campaigns.stored.alignment import Method, align_store, alignment_warnings

    store = screened(store, prepare, progress)
    aligned = align_store(
        store,
        Path(out),
        choice(method, "method", get_args(Method)),
        reference=reference,
        window=window(samples, store.shortest),
        max_shift=max_shift,
        overwrite=overwrite,
        progress=part(progress, 0, 1, "Aligning"),
    )
    alignment_plot(store, aligned).save(f"{Path(out).resolve()}.png")
    tell(alignment_warnings(aligned))
    return aligned


def prepare(
    store: Traces,
    steps: Steps,
    *,
    out: Location | None = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Store:
    """The traces after `steps`: computed as they are read, or as the store `out`, with `out`.png.

    The steps are select and drop, crop, lowpass, highpass, bandpass, bandstop, resample, decimate,
    clock and product. Every analysis also takes them as `prepare`.

    >>> leaklab.prepare(aes, ["drop=0:50", "crop=10:30", "decimate=2"]).samples.shape
    (150, 10)
    """
    from leaklab.campaigns.report.traces import preparation_plot
    from leaklab.campaigns.stored.preparation import save

    if not (steps := several(steps)):
        raise LeaklabError("there is no step; give one such as drop=bad or crop=100:900")
    view = prepared(store := open(store), steps, progress)
    if out is None:
        return view
    saved = save(view, out, overwrite, part(progress, 0, 1, "Writing"))
    preparation_plot(store, saved).save(f"{Path(out).resolve()}.png")
    return saved


def prepared(store: Traces, steps: Steps, progress: Progress = quiet) -> Store:
    """Open the traces and take the steps, with a note on each."""
    store = open(store)
    if steps := several(steps):
        from leaklab.campaigns.stored import preparation

        store = preparation.prepare(store, steps, progress=part(progress, 0, 1, "Preparing"))
        tell(step.message for step in store.metadata.preparation[-len(steps) :])
    return store


def screened(
    store: Traces, steps: Steps, progress: Progress = quiet, first: int | None = None
) -> Store:
    """The way into an analysis: it also warns of faulty traces, among the `first` that are used."""
    from leaklab.campaigns.stored.faults import fault_warnings
    from leaklab.campaigns.stored.views import first_of, recorded

    if len(store := prepared(store, steps, progress)):
        tell(fault_warnings(recorded(first_of(store, first)), part(progress, 0, 1, "Screening")))
    return store


def notes_on(store: Store) -> list[str]:
    """What `screened` has to say, for a result to keep."""
    from leaklab.campaigns.stored.faults import fault_warnings
    from leaklab.campaigns.stored.views import recorded

    return [*(it.message for it in store.metadata.preparation), *fault_warnings(recorded(store))]


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, Note, stacklevel=3)
