// `sequential_core` behind the ports of `full_width_inverter`.
module sequential_inverter #(
    parameter BITS  = 256,
    parameter WIDTH = 64
) (
    input  wire            clk,
    input  wire            rst,
    input  wire            start,
    input  wire [BITS-1:0] m,
    input  wire [BITS-1:0] x,
    output wire            done,
    output wire            ok,
    output wire [BITS-1:0] out
);
    localparam ADDRESS = $clog2((BITS + 2 + WIDTH - 1) / WIDTH + 3);

    wire [ADDRESS-1:0] address, out_address;
    wire [WIDTH-1:0] m_word, x_word, out_word;
    wire out_write;

    word_reader #(BITS, WIDTH, ADDRESS) m_port (clk, m, address, m_word);
    word_reader #(BITS, WIDTH, ADDRESS) x_port (clk, x, address, x_word);
    word_writer #(BITS, WIDTH, ADDRESS) out_port (clk, out_write, out_address, out_word, out);
    sequential_core #(.BITS(BITS), .WIDTH(WIDTH)) core (
        .clk(clk), .rst(rst), .start(start), .address(address), .m_word(m_word), .x_word(x_word),
        .out_write(out_write), .out_address(out_address), .out_word(out_word), .done(done), .ok(ok)
    );
endmodule
