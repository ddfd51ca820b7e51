// The multiplier array: inp times the transpose of wgt, a cycle later.

module vta_gemm import vta_pkg::*; (
  input  logic clk_i,

  input  logic valid_i,
  input  inp_t inp_i,
  input  wgt_t wgt_i,
  output acc_t product_o
);

  function automatic logic [31:0] dot(row_t inputs, row_t weights);
    int sum = 0;
    for (int unsigned k = 0; k < Block; k++) begin
      sum += int'(signed'(inputs[k])) * int'(signed'(weights[k]));
    end
    return sum;
  endfunction

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      // Left rolled, a large array does not swell into a huge C++ function.
      /* verilator unroll_disable */
      for (int unsigned lane = 0; lane < Batch * Block; lane++) begin
        product_o[lane] <= dot(inp_i[lane / Block], wgt_i[lane % Block]);
      end
    end
  end

endmodule
