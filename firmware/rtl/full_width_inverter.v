// x^-1 mod m with f, g, v and r in full-width registers, after Deshpande et al., section III-A.
//
// m is odd and x < m. Hold both from the pulse of `start` until `done`; `ok` then says whether
// `out` is an inverse. A step takes CHUNKS + 2 cycles: decide, add chunk by chunk with a
// registered carry, halve. More chunks shorten the critical path.
module full_width_inverter #(
    parameter BITS   = 256,
    parameter CHUNKS = 4
) (
    input  wire            clk,
    input  wire            rst,
    input  wire            start,
    input  wire [BITS-1:0] m,
    input  wire [BITS-1:0] x,
    output reg             done,
    output wire            ok,
    output wire [BITS-1:0] out
);
    localparam CHUNK = (BITS + 2 + CHUNKS - 1) / CHUNKS;
    localparam WIDE = CHUNK * CHUNKS;
    localparam HALVE = CHUNKS + 1;

    reg [HALVE:0] phase;  // One-hot: decide, each chunk, halve. Zero when idle.
    reg [WIDE-1:0] f;
    reg [WIDE-1:0] g;
    reg [WIDE-1:0] v;
    reg [WIDE-1:0] r;
    reg [CHUNKS-1:0] g_carry;  // Out of each chunk.
    reg [2*CHUNKS-1:0] r_carry;

    wire finishing, odd, swap, add_m, subtract_m;
    divstep_control #(.BITS(BITS)) control (
        .clk(clk), .clear(start), .decide(phase[0]),
        .g_odd(g[0]), .v_odd(v[0]), .r_odd(r[0]),
        .f_negative(f[WIDE-1]), .v_negative(v[WIDE-1]), .r_negative(r[WIDE-1]),
        .finishing(finishing), .odd(odd), .swap(swap), .add_m(add_m), .subtract_m(subtract_m)
    );

    wire [WIDE-1:0] wide_m = {{(WIDE - BITS) {1'b0}}, m};
    wire [WIDE-1:0] f_term = odd ? (swap ? ~f : f) : 0;
    wire [WIDE-1:0] v_term = odd ? (swap ? ~v : v) : 0;
    wire [WIDE-1:0] m_term = add_m ? wide_m : subtract_m ? ~wide_m : 0;
    wire [WIDE-1:0] r_term = finishing ? 0 : r;
    // The first carries complete the negations. The last ones are only sign extension.
    /* verilator lint_off UNUSED */
    wire [CHUNKS:0] g_carry_in = {g_carry, swap};
    wire [2*CHUNKS+1:0] r_carry_in = {r_carry, swap & subtract_m, swap ^ subtract_m};
    /* verilator lint_on UNUSED */

    integer k;
    always @(posedge clk) begin
        for (k = 0; k < CHUNKS; k = k + 1) begin
            if (phase[k+1]) begin
                {g_carry[k], g[k*CHUNK+:CHUNK]} <= {1'b0, g[k*CHUNK+:CHUNK]}
                    + {1'b0, f_term[k*CHUNK+:CHUNK]} + {{CHUNK{1'b0}}, g_carry_in[k]};
                {r_carry[2*k+:2], r[k*CHUNK+:CHUNK]} <= {2'b0, r_term[k*CHUNK+:CHUNK]}
                    + {2'b0, v_term[k*CHUNK+:CHUNK]} + {2'b0, m_term[k*CHUNK+:CHUNK]}
                    + {{CHUNK{1'b0}}, r_carry_in[2*k+:2]};
                if (swap && !finishing) begin
                    f[k*CHUNK+:CHUNK] <= g[k*CHUNK+:CHUNK];
                    v[k*CHUNK+:CHUNK] <= r[k*CHUNK+:CHUNK];
                end
            end
        end
        if (phase[HALVE] && !finishing) begin
            g <= $signed(g) >>> 1;
            r <= $signed(r) >>> 1;
        end
        if (start) begin
            f <= wide_m;
            g <= {{(WIDE - BITS) {1'b0}}, x};
            v <= 0;
            r <= 1;
        end
    end

    always @(posedge clk) begin
        if (rst || start) begin
            phase <= rst ? 0 : 1;
            done  <= 0;
        end else begin
            phase <= {phase[CHUNKS:0], phase[HALVE] && !finishing};
            if (phase[HALVE] && finishing) done <= 1;
        end
    end

    assign ok  = f == 1 || &f;
    assign out = r[BITS-1:0];
endmodule
