// `elgamal_core` behind wide ports. Hold the inputs from the pulse of `start` until `done`.
module elgamal_decryptor #(
    parameter BITS = 127,
    parameter FAST_GCD = 1
) (
    input  wire            clk,
    input  wire            rst,
    input  wire            start,
    input  wire [BITS-1:0] key,
    input  wire [BITS-1:0] c1,
    input  wire [BITS-1:0] c2,
    output wire            done,
    output wire            ok,
    output wire [BITS-1:0] out
);
    localparam ADDRESS = $clog2((BITS + 1) / 16 + 4);

    wire [ADDRESS-1:0] address, out_address;
    wire [15:0] key_word, c1_word, c2_word, out_word;
    wire out_write;

    word_reader #(BITS, 16, ADDRESS) key_port (clk, key, address, key_word);
    word_reader #(BITS, 16, ADDRESS) c1_port (clk, c1, address, c1_word);
    word_reader #(BITS, 16, ADDRESS) c2_port (clk, c2, address, c2_word);
    word_writer #(BITS, 16, ADDRESS) out_port (clk, out_write, out_address, out_word, out);
    elgamal_core #(.BITS(BITS), .FAST_GCD(FAST_GCD)) core (
        .clk(clk), .rst(rst), .start(start), .address(address),
        .key_word(key_word), .c1_word(c1_word), .c2_word(c2_word),
        .out_write(out_write), .out_address(out_address), .out_word(out_word), .done(done), .ok(ok)
    );
endmodule
