// The accumulator buffer. A read sees every earlier write, and one in the same cycle too, so
// micro-ops may use one entry back to back.

module vta_accumulator import vta_pkg::*; (
  input  logic    clk_i,
  input  logic    rst_i,
  input  number_t number_i,

  input  logic    write_i,
  input  index_t  write_index_i,
  input  acc_t    write_data_i,

  input  logic    read_i,
  input  index_t  read_index_i,
  output acc_t    read_data_o
);

  acc_t stored, forwarded_q;
  logic forward, forward_q;

  vta_buffer #(.Name("ACC"), .Bytes(AccBytes), .Depth(AccDepth)) u_buffer (
    .clk_i,
    .rst_i,
    .write_i,
    .write_index_i,
    .write_data_i,
    .writer_i   (number_i),
    .read_i,
    .read_index_i,
    .read_data_o(stored),
    .reader_i   (number_i)
  );

  assign forward     = write_i && write_index_i == read_index_i;
  assign read_data_o = forward_q ? forwarded_q : stored;

  always_ff @(posedge clk_i) begin
    if (read_i) forward_q <= forward;
    if (read_i && forward) forwarded_q <= write_data_i;
  end

endmodule
