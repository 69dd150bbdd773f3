"""What a calibration found, in words and in a plot."""

import numpy as np

from leaklab.campaigns.report.figures import BLUE, GREY, Plot, legend_above
from leaklab.campaigns.stored.calibration import Calibration


def describe(result: Calibration) -> str:
    tested = f"Fitted to {result.fitted_cycles:,} cycles. On the next {result.tested_cycles:,}"
    if not result.fitted_cycles:
        verdict = "fits" if result.fits else "does not fit"
        tested = f"{result.model.name} {verdict} these traces. On {result.tested_cycles:,} cycles"
    return (
        f"{tested}, aligned with {result.slips:,} slips, it correlates at "
        f"{result.correlation:.3f}; with those samples backwards, at {result.control:.3f}.\n"
        f"The data's share alone correlates at {result.data_correlation:.2f}, "
        f"with a slope of {result.data_slope:.2f}. Its signal-to-noise ratio is "
        f"{result.simulated_snr:.2f} in the model, and {result.measured_snr:.2f} in the traces. "
        f"The noise is {result.model.noise:.2f} codes.\n"
        f"The traces leak in {result.leaks_measured:,} places. The model predicts "
        f"{result.leaks_confirmed:,} of them, and "
        f"{result.leaks_predicted - result.leaks_confirmed:,} that they do not confirm.\n"
        f"Assumed rather than fitted: {', '.join(result.assumed) or 'nothing'}."
    )


def calibration_plot(result: Calibration) -> Plot:
    """The first samples that were held back: chosen by rule, not for their looks."""
    plot = Plot("Calibration", describe(result), size=(10, 3))
    (axes,) = plot.axes
    samples = np.arange(len(result.measured))
    axes.plot(samples, result.measured, color=GREY, linewidth=1.6, label="given trace")
    label = f"simulated, without noise (r = {result.correlation:.2f} on all that was tested)"
    axes.plot(samples, result.simulated, color=BLUE, linewidth=0.9, label=label)
    axes.set(xlabel="sample, from the first that was tested", ylabel="ADC code")
    axes.margins(x=0)
    legend_above(axes)
    return plot
