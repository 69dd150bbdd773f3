"""Small Verilog modules for tests, and the marks of tests that need the optional tools."""

import shutil

import pytest

needs_verilator = pytest.mark.skipif(not shutil.which("verilator"), reason="Verilator is absent")
needs_yosys = pytest.mark.skipif(not shutil.which("yosys"), reason="Yosys is absent")

PRIME = "fb"

_MODULE = """\
module mine #(parameter BITS = 8) (
    input clk, input rst, input start, input [BITS-1:0] m, input [BITS-1:0] x,
    output reg done, // DONE
    output ok, output [BITS-1:0] out
);
{body}
endmodule
{after}
"""

# Tries every candidate in turn.
SEARCH = """\
    reg [BITS-1:0] candidate, found;
    reg [BITS:0] product; // GUILTY
    always @(posedge clk) begin
        candidate <= start ? 0 : candidate + 1;
        product <= start ? 0 : (product + x) % m;
        found <= start ? 0 : product == 1 ? candidate : found;
        done <= !start && !rst && ({end});
    end
    assign out = found;
    assign ok = found != 0;
"""

# Holds the secret only beside its complement, so that as many bits toggle for every secret.
BALANCED = """\
    reg [BITS-1:0] plain, complement, inverse;
    reg [3:0] count;
    always @(posedge clk) begin
        if (start) {{plain, complement}} <= {held};
        count <= start ? 0 : count + 1;
        done <= &count;
    end
    always @* begin
        inverse = 0;
        for (int k = 1; k < 1 << BITS; k++) if (k < m && k * {used} % m == 1) inverse = k;
    end
    assign out = inverse;
    assign ok = inverse != 0;
"""


def module(folder, body, after="", keys=""):
    """Writes mine.v and its manifest, which it returns."""
    (folder / "mine.v").write_text(_MODULE.format(body=body, after=after))
    manifest = folder / "mine.toml"
    manifest.write_text(f'platform = "rtl"\nmodule = "mine"\nsources = ["mine.v"]\n{keys}\n')
    return manifest
