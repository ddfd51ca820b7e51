// The vector ALU: one operation on every lane of an accumulator entry, within the cycle.
// GEMM uses it too, to add its product.

module vta_alu import vta_pkg::*; (
  input  logic valid_i,
  input  alu_t alu_i,
  input  acc_t a_i,
  input  acc_t b_i,
  output acc_t result_o
);

  int   imm;
  logic shift_left;

  assign imm = int'(signed'(alu_i.imm));
  // As upstream has it, the immediate's sign gives the direction even when b_i gives the amount.
  assign shift_left = alu_i.imm[15];

  // No case uses `return`, as Verilator's line coverage cannot count one.
  function automatic int operate(alu_op_e op, logic left, int a, int b);
    case (op)
      AluMin:  operate = a < b ? a : b;
      AluMax:  operate = a < b ? b : a;
      AluShr:  operate = left ? a << 5'(-b) : a >>> b[4:0];
      default: operate = a + b;
    endcase
  endfunction

  always_comb begin
    result_o = '0;
    if (valid_i) begin
      /* verilator unroll_disable */
      for (int unsigned lane = 0; lane < Batch * Block; lane++) begin
        result_o[lane] = operate(alu_i.op, shift_left, a_i[lane], alu_i.use_imm ? imm : b_i[lane]);
      end
    end
  end

endmodule
