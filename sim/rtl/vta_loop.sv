// The two loops round a range of micro-ops that GEMM and ALU share. An empty loop does nothing.
// loop_i must hold still from start_i until valid_o falls.

module vta_loop import vta_pkg::*; (
  input  logic     clk_i,
  input  logic     rst_i,

  input  logic     start_i,
  input  loop_t    loop_i,

  output logic     valid_o,
  output index_t   uop_index_o,
  output indices_t offsets_o,  // To add to the micro-op's own indices.
  input  logic     ready_i
);

  logic [13:0] outer_q, inner_q;
  indices_t    outer_offsets_q;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      valid_o <= 1'b0;
    end else if (start_i) begin
      valid_o <= loop_i.uop_bgn < loop_i.uop_end && loop_i.iter_in != '0 && loop_i.iter_out != '0;
      uop_index_o     <= loop_i.uop_bgn;
      inner_q         <= 14'd1;
      outer_q         <= 14'd1;
      offsets_o       <= '0;
      outer_offsets_q <= '0;
    end else if (valid_o && ready_i) begin
      if (uop_index_o + 1'b1 != loop_i.uop_end) begin
        uop_index_o <= uop_index_o + 1'b1;
      end else if (inner_q != loop_i.iter_in) begin
        uop_index_o <= loop_i.uop_bgn;
        inner_q     <= inner_q + 1'b1;
        offsets_o   <= add_indices(offsets_o, loop_i.factor_in);
      end else begin
        valid_o         <= outer_q != loop_i.iter_out;
        uop_index_o     <= loop_i.uop_bgn;
        inner_q         <= 14'd1;
        outer_q         <= outer_q + 1'b1;
        offsets_o       <= add_indices(outer_offsets_q, loop_i.factor_out);
        outer_offsets_q <= add_indices(outer_offsets_q, loop_i.factor_out);
      end
    end
  end

endmodule
