// Shows a wide input as a RAM would: one cycle later, the word at `address`, or zero past its end.
module word_reader #(
    parameter BITS = 256,
    parameter WIDTH = 64,
    parameter ADDRESS = 3
) (
    input  wire               clk,
    input  wire [   BITS-1:0] number,
    input  wire [ADDRESS-1:0] address,
    output wire [  WIDTH-1:0] word
);
    localparam ROOM = WIDTH << ADDRESS;

    reg [ADDRESS-1:0] index;
    always @(posedge clk) index <= address;

    wire [ROOM-1:0] padded = {{(ROOM - BITS) {1'b0}}, number};
    assign word = padded[index*WIDTH+:WIDTH];
endmodule
