// a * b mod 2^(16 WORDS - 1) - 1, a prime, for a and b below it: one 16-bit product a cycle.
//
// Operands are read as from RAMs. The result leaves word by word while `out_write` is high, after
// the last read, and `done` pulses once it has. Since 2^(16 WORDS) = 2, the products of a column
// beyond the top are doubled and added to a low one. Two passes then fold what is left above the
// modulus back in; the second leaves less than the modulus, as only 0 * b is a multiple of it.
module mersenne_multiplier #(
    parameter WORDS   = 8,
    parameter ADDRESS = 4
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    output reg  [ADDRESS-1:0] a_address,
    output reg  [ADDRESS-1:0] b_address,
    input  wire [       15:0] a_word,
    input  wire [       15:0] b_word,
    output wire               out_write,
    output reg  [ADDRESS-1:0] out_address,
    output wire [       15:0] out_word,
    output reg                done
);
    localparam integer TOP_WORD = WORDS - 1;
    localparam [ADDRESS-1:0] TOP = TOP_WORD[ADDRESS-1:0];
    localparam SUM = 34 + ADDRESS;
    localparam [1:0] IDLE = 0, MULTIPLY = 1, EMIT = 3;  // The first fold is 2.

    // Addressing. a_address + b_address = column, modulo WORDS.
    reg [1:0] state;
    reg [ADDRESS-1:0] column;
    wire column_ends = state != MULTIPLY || a_address == TOP;
    always @(posedge clk) begin
        if (rst || start) begin
            state <= rst ? IDLE : MULTIPLY;
            {column, a_address, b_address} <= 0;
        end else if (!column_ends) begin
            a_address <= a_address + 1;
            b_address <= b_address == 0 ? TOP : b_address - 1;
        end else if (state != IDLE) begin
            a_address <= 0;
            {column, b_address} <= {2{column == TOP ? {ADDRESS{1'b0}} : column + 1'b1}};
            if (column == TOP) state <= state + 1;
        end
    end

    // Adding, one cycle later. What the top word carries out, from bit 15, has the weight 1.
    reg [1:0] doing;
    reg doubled, stores;
    reg [SUM-1:0] carry;
    wire [15:0] kept_word;
    wire [31:0] product = a_word * b_word;
    wire [32:0] term = doing != MULTIPLY ? {17'b0, kept_word}
        : doubled ? {product, 1'b0} : {1'b0, product};
    wire [SUM-1:0] sum = carry + {{(SUM - 33) {1'b0}}, term};
    wire at_top = out_address == TOP;
    always @(posedge clk) begin
        {doing, out_address} <= {rst ? IDLE : state, column};
        {doubled, stores} <= {a_address > column, column_ends};
        carry <= doing == IDLE ? 0 : !stores ? sum : at_top ? sum >> 15 : sum >> 16;
        done <= !rst && doing == EMIT && at_top;
    end

    assign out_word  = {sum[15] && !at_top, sum[14:0]};
    assign out_write = doing == EMIT;
    ram #(16, ADDRESS) kept (clk, stores && doing != IDLE, out_address, out_word, column, kept_word);
endmodule
