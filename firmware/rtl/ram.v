// One write port and one registered read port, as block and distributed RAM offer.
module ram #(
    parameter WIDTH   = 16,
    parameter ADDRESS = 7
) (
    input  wire               clk,
    input  wire               write,
    input  wire [ADDRESS-1:0] write_address,
    input  wire [  WIDTH-1:0] write_word,
    input  wire [ADDRESS-1:0] read_address,
    output reg  [  WIDTH-1:0] read_word
);
    reg [WIDTH-1:0] words[0:(1<<ADDRESS)-1];

    always @(posedge clk) begin
        if (write) words[write_address] <= write_word;
        read_word <= words[read_address];
    end
endmodule
