// The decisions of Bernstein and Yang's division steps, for either datapath.
//
// A datapath starts from (f, g, v, r) = (m, x, 0, 1). After each pulse of `decide` it computes
//     g <- (g + odd * (swap ? -f : f)) / 2                                f <- swap ? g : f
//     r <- (r + odd * (swap ? -v : v) + (add_m - subtract_m) * m) / 2     v <- swap ? r : v
// which keeps f = v * x and g = r * x modulo m. The multiple of m makes the sum even, and has the
// sign opposite to r's, so v and r stay in (-m, m): BITS + 1 bits hold a value, BITS + 2 a sum.
//
// After the last step f = +-gcd(m, x). One more decision sets `finishing`: the sum for r, without
// r itself and without halving, is then sign(f) * v in [0, m), which is the inverse if |f| = 1.
module divstep_control #(
    parameter BITS = 256
) (
    input  wire clk,
    input  wire clear,
    input  wire decide,
    input  wire g_odd,
    input  wire v_odd,
    input  wire r_odd,
    input  wire f_negative,
    input  wire v_negative,
    input  wire r_negative,
    output reg  finishing,
    output reg  odd,
    output reg  swap,
    output reg  add_m,
    output reg  subtract_m
);
    // Theorem 11.2 of Bernstein and Yang, from the public size alone.
    localparam integer STEPS = (49 * BITS + (BITS < 46 ? 80 : 57)) / 17;
    localparam COUNT = $clog2(STEPS + 2);

    reg [COUNT-1:0] steps_left;
    reg signed [COUNT:0] delta;

    wire over = steps_left == 0;
    wire swaps = g_odd && delta > 0;
    wire sum_odd = r_odd ^ (g_odd & v_odd);

    always @(posedge clk) begin
        if (clear) begin
            steps_left <= STEPS[COUNT-1:0];
            delta <= 1;
            {finishing, odd, swap, add_m, subtract_m} <= 0;
        end else if (decide) begin
            steps_left <= steps_left - 1;
            delta <= swaps ? 1 - delta : 1 + delta;
            finishing <= over;
            odd <= over || g_odd;
            swap <= over ? f_negative : swaps;
            add_m <= over ? f_negative ^ v_negative : sum_odd && r_negative;
            subtract_m <= !over && sum_odd && !r_negative;
        end
    end
endmodule
