`include "ports.svh"

module compute (
    input ap_clk, ap_rst_n,
    `SLAVE(s_axi_CONTROL_BUS),
    `MASTER(m_axi_uop_port, 32),
    `MASTER(m_axi_data_port, 64),
    `STREAM_IN(gemm_queue_V_V, 128),
    `STREAM_IN(l2g_dep_queue_V, 8),
    `STREAM_IN(s2g_dep_queue_V, 8),
    `STREAM_OUT(g2l_dep_queue_V, 8),
    `STREAM_OUT(g2s_dep_queue_V, 8),
    `RAM(inp_mem_V, 128),
    `RAM(wgt_mem_0_V, 1024),
    `RAM(wgt_mem_1_V, 1024),
    `RAM(out_mem_V, 128)
);
  logic started, busy, done, is_padding, loaded, has_operands, shows_result;
  logic [127:0] insn, low_bytes;
  logic [31:0] values[16], step, sram, dram, result_index, micro_ops[`VTA_UOP_DEPTH];
  logic [15:0][31:0] zeros, sums[`VTA_ACC_DEPTH];
  wire pops_load = gemm_queue_V_V_TDATA[`VTA_COMMON_POP_PREV_LSB];
  wire pops_store = gemm_queue_V_V_TDATA[`VTA_COMMON_POP_NEXT_LSB];
  wire gemm_queue_V_V_TDATA_blk_n = busy || gemm_queue_V_V_TVALID;
  wire l2g_dep_queue_V_TDATA_blk_n = busy || !pops_load || l2g_dep_queue_V_TVALID;
  wire s2g_dep_queue_V_TDATA_blk_n = busy || !pops_store || s2g_dep_queue_V_TVALID;
  wire takes = started && !busy && gemm_queue_V_V_TVALID && l2g_dep_queue_V_TDATA_blk_n
      && s2g_dep_queue_V_TDATA_blk_n;
  wire [0:0] ap_CS_fsm = !busy, ap_NS_fsm = !takes;
  assign {gemm_queue_V_V_TREADY, l2g_dep_queue_V_TREADY, s2g_dep_queue_V_TREADY} =
      takes ? {1'b1, pops_load, pops_store} : '0;

  wire [31:0] opcode = `FIELD(insn, COMMON_OPCODE);
  wire loads = busy && opcode == `VTA_OPCODE_LOAD && !loaded;
  wire loads_sums = `FIELD(insn, MEM_MEMORY_TYPE) == `VTA_MEMORY_ACC;
  control_bus #(1) registers (.*, .idle(!started), .ready(1'b0));
  walker walk (.*, .pads(loads_sums), .finished(loaded));
  reset_mem blank (.accumulator_entry(zeros));
  wire uop_arrived, acc_arrived;
  wire [31:0] uop_entry;
  wire [511:0] acc_entry;
  reader #(32, 32) uop (`READS(m_axi_uop_port), .wanted(loads && !loads_sums), .bytes(4),
      .address(values['h20/4] + 4 * dram), .entry(uop_entry), .arrived(uop_arrived));
  reader #(64, 512) acc (`READS(m_axi_data_port), .wanted(loads && loads_sums && !is_padding),
      .bytes(64), .address(values['h28/4] + 64 * dram), .entry(acc_entry), .arrived(acc_arrived));

  wire is_gemm = opcode == `VTA_OPCODE_GEMM;
  wire [31:0] length = `FIELD(insn, GEMM_UOP_END) - `FIELD(insn, GEMM_UOP_BGN);
  wire [31:0] inner = step / length % `FIELD(insn, GEMM_ITER_IN);
  wire [31:0] outer = step / length / `FIELD(insn, GEMM_ITER_IN);
  wire [31:0] micro_op = micro_ops[`FIELD(insn, GEMM_UOP_BGN)+step%length];
  wire loops = busy && (is_gemm || opcode == `VTA_OPCODE_ALU)
      && step != length * `FIELD(insn, GEMM_ITER_IN) * `FIELD(insn, GEMM_ITER_OUT);
`define INDEX(format, name) (`FIELD(micro_op, UOP_``name) \
    + outer * `FIELD(insn, format``_``name``_FACTOR_OUT) \
    + inner * `FIELD(insn, format``_``name``_FACTOR_IN))
  wire [31:0] destination = `INDEX(GEMM, DST);
  `USE_RAM(inp_mem_V, 128, `INDEX(GEMM, SRC), 1'b0, 0)
  `USE_RAM(wgt_mem_0_V, 1024, `INDEX(GEMM, WGT), 1'b0, 0)
  `USE_RAM(wgt_mem_1_V, 1024, `INDEX(GEMM, WGT), 1'b0, 0)
  `USE_RAM(out_mem_V, 128, result_index, shows_result, low_bytes)

  wire finished = busy && !loads && !loops;
  assign g2l_dep_queue_V_TVALID = finished && insn[`VTA_COMMON_PUSH_PREV_LSB];
  assign g2s_dep_queue_V_TVALID = finished && insn[`VTA_COMMON_PUSH_NEXT_LSB];

  function automatic int alu(int a, int b);
    case (`FIELD(insn, ALU_ALU_OPCODE))
      `VTA_ALU_OP_MIN: return a < b ? a : b;
      `VTA_ALU_OP_MAX: return a > b ? a : b;
      `VTA_ALU_OP_ADD: return a + b;
      default: return b < 0 ? a << -b : a >>> b;
    endcase
  endfunction

  always_ff @(posedge ap_clk) begin
    if (takes) {busy, done, insn, step} <= {2'b10, gemm_queue_V_V_TDATA, 32'd0};
    if (uop_arrived) micro_ops[sram] <= uop_entry;
    if (acc_arrived || loads && is_padding) sums[sram] <= is_padding ? zeros : acc_entry;
    if (uop_arrived || acc_arrived || loads && is_padding) step <= step + 1;
    has_operands <= loops && !has_operands;
    shows_result <= has_operands;
    if (has_operands) begin
      logic [15:0][31:0] result, other;
      logic [255:0][7:0] weights;
      shortint immediate;
      result = sums[destination];
      other = sums[`INDEX(ALU, SRC)];
      weights = {wgt_mem_1_V_Dout_A, wgt_mem_0_V_Dout_A};
      immediate = 16'(`FIELD(insn, ALU_IMM));
      // The bound is not a constant, which keeps Verilator from unrolling the loops.
      for (int n = 0; n < (is_gemm ? 256 : 16); n++)
        if (is_gemm)
          result[n/16] += int'($signed(weights[n])) * int'($signed(inp_mem_V_Dout_A[n%16*8+:8]));
        else result[n] = alu(result[n], insn[`VTA_ALU_USE_IMM_LSB] ? int'(immediate) : other[n]);
      if (is_gemm && insn[`VTA_GEMM_RESET_LSB]) result = '0;
      for (int lane = 0; lane < 16; lane++) low_bytes[8*lane+:8] <= result[lane][7:0];
      sums[destination] <= result;
      {result_index, step} <= {destination, step + 32'd1};
    end
    if (finished) {busy, done} <= {1'b0, opcode == `VTA_OPCODE_FINISH};
    if (!ap_rst_n) {busy, done, has_operands, shows_result} <= '0;
  end
endmodule

module reset_mem (output [511:0] accumulator_entry);
  assign accumulator_entry = '0;
endmodule
