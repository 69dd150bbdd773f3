// ElGamal decryption, c2 / c1^key mod 2^BITS - 1, after Deshpande et al., section IV-A.
//
// BITS + 1 is a multiple of 16, and the modulus is prime: 127 or 1279. Powers are taken from the
// left, by squaring and always multiplying. The inverse is a second power (their D1), or with
// FAST_GCD comes from `sequential_core` (their D2). Ports work as that module's do; `ok` is low
// when c1^key is zero.
module elgamal_core #(
    parameter BITS = 127,
    parameter FAST_GCD = 1,
    parameter ADDRESS = $clog2((BITS + 1) / 16 + 4)
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    output wire [ADDRESS-1:0] address,
    input  wire [       15:0] key_word,
    input  wire [       15:0] c1_word,
    input  wire [       15:0] c2_word,
    output wire               out_write,
    output wire [ADDRESS-1:0] out_address,
    output wire [       15:0] out_word,
    output reg                done,
    output reg                ok
);
    localparam integer WORDS = (BITS + 1) / 16, TOP_WORD = WORDS - 1, TOP_BIT = BITS - 1;
    localparam [ADDRESS-1:0] TOP = TOP_WORD[ADDRESS-1:0];
    localparam [2:0] IDLE = 0, COPY = 1, SQUARE = 2, MULTIPLY = 3, INVERT = 4;
    localparam [1:0] SHARED_SECRET = 0, INVERSE = 1, MESSAGE = 2;

    reg [2:0] state;
    reg [1:0] stage;
    reg begins;  // In the first cycle of a multiplication or inversion.
    reg [ADDRESS-1:0] fetching, copying;
    reg [ADDRESS+3:0] position;  // In the exponent.
    wire multiplied, inverted;

    wire copied = state == COPY && fetching == TOP + 1;
    wire last_bit = position == 0;
    always @(posedge clk) begin
        begins <= 0;
        fetching <= state == COPY && !copied ? fetching + 1 : 0;
        copying <= fetching;
        if (copied) begin
            {state, begins} <= {stage == MESSAGE ? MULTIPLY : SQUARE, 1'b1};
            position <= TOP_BIT[ADDRESS+3:0];
        end
        if (multiplied) begin
            if (state == SQUARE) {state, begins} <= {MULTIPLY, 1'b1};
            else if (stage == MESSAGE) {state, done} <= {IDLE, 1'b1};
            else if (!last_bit) {state, begins, position} <= {SQUARE, 1'b1, position - 1'b1};
            else if (FAST_GCD != 0) {state, begins, stage} <= {INVERT, 1'b1, INVERSE};
            else {state, stage} <= {COPY, stage + 2'd1};
        end
        if (state == INVERT && !begins && inverted) {state, stage} <= {COPY, MESSAGE};
        if (rst || start) begin
            {state, stage, begins, done} <= {rst ? IDLE : COPY, SHARED_SECRET, 2'b0};
            fetching <= 0;
        end
    end

    // `power` is read at two addresses at once, so it is kept twice.
    wire [ADDRESS-1:0] a_address, b_address, inverter_address, inverse_address;
    wire [15:0] a_word, b_word, base_word, inverse_word;
    wire product_write, inverse_write;
    wire copies = state == COPY && fetching != 0;
    // Every bit of the modulus less 2 is set, except bit 1.
    wire exponent_bit = stage == SHARED_SECRET ? key_word[position[3:0]] : position != 1;
    wire write = copies ? stage != MESSAGE
        : inverse_write || product_write && (state == SQUARE || exponent_bit);
    wire [ADDRESS-1:0] write_address =
        copies ? copying : inverse_write ? inverse_address : out_address;
    wire [15:0] write_word =
        copies ? {15'b0, copying == 0} : inverse_write ? inverse_word : out_word;
    wire [ADDRESS-1:0] read_address =
        state == COPY ? fetching : state == INVERT ? inverter_address : a_address;
    wire [15:0] new_base = stage == SHARED_SECRET ? c1_word : stage == MESSAGE ? c2_word : a_word;

    ram #(16, ADDRESS) power (clk, write, write_address, write_word, read_address, a_word);
    ram #(16, ADDRESS) power_copy (clk, write, write_address, write_word, b_address, b_word);
    ram #(16, ADDRESS) base (clk, copies, copying, new_base, b_address, base_word);

    mersenne_multiplier #(.WORDS(WORDS), .ADDRESS(ADDRESS)) multiplier (
        .clk(clk), .rst(rst || start), .start(begins && state != INVERT),
        .a_address(a_address), .b_address(b_address),
        .a_word(a_word), .b_word(state == SQUARE ? b_word : base_word),
        .out_write(product_write), .out_address(out_address), .out_word(out_word),
        .done(multiplied)
    );

    generate
        if (FAST_GCD != 0) begin : by_gcd
            reg [ADDRESS-1:0] index;
            always @(posedge clk) index <= inverter_address;
            wire invertible;
            sequential_core #(.BITS(BITS), .WIDTH(16)) inverter (
                .clk(clk), .rst(rst || start), .start(begins && state == INVERT),
                .address(inverter_address),
                .m_word(index > TOP ? 16'h0 : {index != TOP, 15'h7fff}),
                .x_word(index > TOP ? 16'h0 : a_word),
                .out_write(inverse_write), .out_address(inverse_address), .out_word(inverse_word),
                .done(inverted), .ok(invertible)
            );
            always @(posedge clk) ok <= invertible;
        end else begin : by_fermat
            assign {inverter_address, inverse_write, inverse_address, inverse_word, inverted} = 0;
            always @(posedge clk) ok <= !start && (ok || copies && stage == INVERSE && a_word != 0);
        end
    endgenerate

    assign address   = state == COPY ? fetching : position[ADDRESS+3:4];
    assign out_write = product_write && stage == MESSAGE;
endmodule
