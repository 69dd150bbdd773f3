// Gathers words into a wide output. Bits past its end are dropped.
module word_writer #(
    parameter BITS = 256,
    parameter WIDTH = 64,
    parameter ADDRESS = 3
) (
    input  wire               clk,
    input  wire               write,
    input  wire [ADDRESS-1:0] address,
    input  wire [  WIDTH-1:0] word,
    output wire [   BITS-1:0] number
);
    /* verilator lint_off UNUSED */
    reg [(WIDTH<<ADDRESS)-1:0] words;
    /* verilator lint_on UNUSED */
    always @(posedge clk) if (write) words[address*WIDTH+:WIDTH] <= word;

    assign number = words[BITS-1:0];
endmodule
