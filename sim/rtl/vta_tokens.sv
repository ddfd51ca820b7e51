// The dependency tokens that one module has sent another. Only a reset clears them.
// The count saturates, as upstream's does: a push to a full counter is lost.

module vta_tokens import vta_pkg::*; (
  input  logic clk_i,
  input  logic rst_i,

  input  logic push_i,
  input  logic pop_i,
  output logic available_o
);

  logic [TokenBits-1:0] count_q;

  assign available_o = count_q != '0;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      count_q <= '0;
    end else if (push_i && !pop_i) begin
      if (count_q != '1) count_q <= count_q + 1'b1;
    end else if (pop_i && !push_i) begin
      count_q <= count_q - 1'b1;
    end
  end

endmodule
