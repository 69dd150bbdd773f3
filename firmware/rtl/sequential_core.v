// x^-1 mod m with f, g, v and r in four RAMs, after Deshpande et al., section III-B.
//
// Numbers are little-endian words of WIDTH bits. One cycle after `address` names a word, `m_word`
// and `x_word` must hold it, or zero past the number's end. The result leaves word by word while
// `out_write` is high. A step is one pass over the words, through a pipeline of four stages:
// read f and v; select the terms; add; halve and write. It takes WORDS + 3 cycles.
module sequential_core #(
    parameter BITS = 256,
    parameter WIDTH = 64,
    parameter WORDS = (BITS + 2 + WIDTH - 1) / WIDTH,
    parameter ADDRESS = $clog2(WORDS + 3)
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    output reg  [ADDRESS-1:0] address,
    input  wire [  WIDTH-1:0] m_word,
    input  wire [  WIDTH-1:0] x_word,
    output wire               out_write,
    output wire [ADDRESS-1:0] out_address,
    output wire [  WIDTH-1:0] out_word,
    output reg                done,
    output reg                ok
);
    localparam integer TOP_WORD = WORDS - 1, IDLE_WORD = WORDS + 2;
    localparam [ADDRESS-1:0] TOP = TOP_WORD[ADDRESS-1:0], IDLE = IDLE_WORD[ADDRESS-1:0];

    // The word in each stage after the first. Above TOP, the stage is empty.
    reg [ADDRESS-1:0] selecting, adding, writing;
    reg loading;  // The first pass fills the RAMs.
    reg g_odd, v_odd, r_odd, f_negative, v_negative, r_negative;

    wire finishing, odd, swap, add_m, subtract_m;
    divstep_control #(.BITS(BITS)) control (
        .clk(clk), .clear(start), .decide(address == 0 && !loading),
        .g_odd(g_odd), .v_odd(v_odd), .r_odd(r_odd),
        .f_negative(f_negative), .v_negative(v_negative), .r_negative(r_negative),
        .finishing(finishing), .odd(odd), .swap(swap), .add_m(add_m), .subtract_m(subtract_m)
    );

    always @(posedge clk) begin
        {selecting, adding, writing} <= {address, selecting, adding};
        if (address != IDLE) address <= address + 1;
        if (writing == TOP) begin
            loading <= 0;
            done <= finishing;
            if (!finishing) address <= 0;
        end
        if (rst || start) begin
            address <= rst ? IDLE : 0;
            {selecting, adding, writing} <= {3{IDLE}};
            loading <= 1;
            done <= 0;
        end
    end

    // Select.
    wire [WIDTH-1:0] f_word, g_word, v_word, r_word;
    reg [WIDTH-1:0] f_term;
    reg [WIDTH-1:0] v_term;
    reg [WIDTH-1:0] m_term;
    wire [WIDTH-1:0] one = {{(WIDTH - 1) {1'b0}}, selecting == 0};
    always @(posedge clk) begin
        f_term <= loading ? x_word : odd ? (swap ? ~f_word : f_word) : 0;
        v_term <= loading ? one : odd ? (swap ? ~v_word : v_word) : 0;
        m_term <= loading || add_m ? m_word : subtract_m ? ~m_word : 0;
        if (loading) ok <= 1;
        if (finishing && selecting <= TOP && (swap ? ~&f_word : f_word != one)) ok <= 0;
    end

    // Add. The first carries complete the negations.
    reg g_carry;
    reg [1:0] r_carry;
    reg [WIDTH-1:0] g_held;
    reg [WIDTH-1:0] r_held;
    wire [WIDTH-1:0] g_old = loading ? 0 : g_word;
    wire [WIDTH-1:0] r_old = loading || finishing ? 0 : r_word;
    wire [WIDTH-1:0] f_new = loading ? m_term : g_word;
    wire [WIDTH:0] g_sum = {1'b0, g_old} + {1'b0, f_term} + {{WIDTH{1'b0}}, g_carry};
    wire [WIDTH+1:0] r_sum = {2'b0, r_old} + {2'b0, v_term} + (loading ? 0 : {2'b0, m_term})
        + {{WIDTH{1'b0}}, r_carry};
    wire replace = adding <= TOP && (loading || swap);
    always @(posedge clk) begin
        {g_carry, g_held} <= g_sum;
        {r_carry, r_held} <= r_sum;
        if (selecting == 0) {g_carry, r_carry} <= {swap, swap & subtract_m, swap ^ subtract_m};
        if (replace && adding == 0) v_odd <= r_old[0];
        if (replace && adding == TOP) {f_negative, v_negative} <= {f_new[WIDTH-1], r_old[WIDTH-1]};
    end

    // Halve and write. A word's top bit comes from the next sum, or is the sign.
    wire [1:0] tops = writing == TOP ? {g_held[WIDTH-1], r_held[WIDTH-1]} : {g_sum[0], r_sum[0]};
    wire [WIDTH-1:0] g_new = loading ? g_held : {tops[1], g_held[WIDTH-1:1]};
    wire [WIDTH-1:0] r_new = loading ? r_held : {tops[0], r_held[WIDTH-1:1]};
    always @(posedge clk) begin
        if (writing == 0) {g_odd, r_odd} <= {g_new[0], r_new[0]};
        if (writing == TOP) r_negative <= r_new[WIDTH-1];
    end

    ram #(WIDTH, ADDRESS) f (clk, replace, adding, f_new, address, f_word);
    ram #(WIDTH, ADDRESS) v (clk, replace, adding, r_old, address, v_word);
    ram #(WIDTH, ADDRESS) g (clk, writing <= TOP, writing, g_new, selecting, g_word);
    ram #(WIDTH, ADDRESS) r (clk, writing <= TOP, writing, r_new, selecting, r_word);

    assign {out_write, out_address, out_word} = {finishing && writing <= TOP, writing, r_held};
endmodule
