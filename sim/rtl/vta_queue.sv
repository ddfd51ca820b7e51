// One module's instruction queue, and the tokens that order it against its neighbours.
//
// The oldest instruction waits for the tokens that it pops, pulses start_o, and stays on insn_o
// until the module is idle again. Then it pushes its own tokens and leaves. A module that has
// work to do lowers idle_i in the cycle after start_o.

module vta_queue import vta_pkg::*; #(
  parameter sides_t Neighbours = '1  // An instruction's flags for any other side are ignored.
) (
  input  logic    clk_i,
  input  logic    rst_i,

  input  logic    push_i,
  input  insn_t   insn_i,
  input  number_t number_i,
  output logic    full_o,

  input  sides_t  tokens_i,
  output sides_t  tokens_o,
  output sides_t  waiting_o,

  output logic    start_o,
  output insn_t   insn_o,
  output number_t number_o,
  input  logic    idle_i
);

  logic [$clog2(QueueDepth):0] count;
  logic   occupied, executing_q, retire;
  sides_t needed, available;

  vta_fifo #(.Width($bits(number_t) + $bits(insn_t)), .Depth(QueueDepth)) u_fifo (
    .clk_i,
    .rst_i,
    .push_i,
    .data_i ({number_i, insn_i}),
    .count_o(count),
    .valid_o(occupied),
    .data_o ({number_o, insn_o}),
    .pop_i  (retire)
  );

  vta_tokens u_from_prev (
    .clk_i,
    .rst_i,
    .push_i     (tokens_i.prev),
    .pop_i      (start_o && needed.prev),
    .available_o(available.prev)
  );

  vta_tokens u_from_next (
    .clk_i,
    .rst_i,
    .push_i     (tokens_i.next),
    .pop_i      (start_o && needed.next),
    .available_o(available.next)
  );

  assign full_o    = 32'(count) == QueueDepth;
  assign needed    = occupied && !executing_q ? pops_of(insn_o) & Neighbours : '0;
  assign waiting_o = needed & ~available;
  assign start_o   = occupied && !executing_q && waiting_o == '0;
  assign retire    = executing_q && idle_i;
  assign tokens_o  = retire ? pushes_of(insn_o) & Neighbours : '0;

  always_ff @(posedge clk_i) begin
    if (rst_i || retire) executing_q <= 1'b0;
    else if (start_o) executing_q <= 1'b1;
  end

endmodule
