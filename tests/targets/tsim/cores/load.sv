`include "ports.svh"

module load (
    input ap_clk, ap_rst_n,
    `SLAVE(s_axi_CONTROL_BUS),
    `MASTER(m_axi_data_port, 64),
    `STREAM_IN(load_queue_V_V, 128),
    `STREAM_IN(g2l_dep_queue_V, 8),
    `STREAM_OUT(l2g_dep_queue_V, 8),
    `RAM(inp_mem_V, 128),
    `RAM(wgt_mem_0_V, 1024),
    `RAM(wgt_mem_1_V, 1024)
);
  logic started, busy, is_padding, finished, arrived;
  logic [2047:0] entry;
  logic [127:0] insn, zeros;
  logic [31:0] values[16], step, sram, dram;
  wire pops = load_queue_V_V_TDATA[`VTA_COMMON_POP_NEXT_LSB];
  wire load_queue_V_V_TDATA_blk_n = busy || load_queue_V_V_TVALID;
  wire g2l_dep_queue_V_TDATA_blk_n = busy || !pops || g2l_dep_queue_V_TVALID;
  wire takes = started && !busy && load_queue_V_V_TVALID && g2l_dep_queue_V_TDATA_blk_n;
  wire [0:0] ap_CS_fsm = !busy, ap_NS_fsm = !takes;
  assign {load_queue_V_V_TREADY, g2l_dep_queue_V_TREADY} = {takes, takes && pops};
  assign l2g_dep_queue_V_TVALID = busy && finished && insn[`VTA_COMMON_PUSH_NEXT_LSB];

  wire is_input = `FIELD(insn, MEM_MEMORY_TYPE) == `VTA_MEMORY_INP;
  wire [31:0] bytes = is_input ? `VTA_INP_BYTES : `VTA_WGT_BYTES;
  control_bus registers (.*, .idle(!started), .ready(1'b0), .done(1'b0));
  walker walk (.*, .pads(is_input));
  reset_mem blank (.input_entry(zeros));
  reader #(64, 2048) data (`READS(m_axi_data_port), .wanted(busy && !finished && !is_padding),
      .address(values[is_input ? 'h10 / 4 : 'h18 / 4] + dram * bytes), .bytes, .entry, .arrived);

  wire writes = busy && !finished && (is_padding || arrived);
  `USE_RAM(inp_mem_V, 128, sram, writes && is_input, is_padding ? zeros : entry[127:0])
  `USE_RAM(wgt_mem_0_V, 1024, sram, writes && !is_input, entry[1023:0])
  `USE_RAM(wgt_mem_1_V, 1024, sram, writes && !is_input, entry[2047:1024])

  always_ff @(posedge ap_clk) begin
    if (takes) {busy, insn, step} <= {1'b1, load_queue_V_V_TDATA, 32'd0};
    if (writes) step <= step + 1;
    if (busy && finished || !ap_rst_n) busy <= 0;
  end
endmodule

// Compute has another module of this name, as in HLS's output.
module reset_mem (output [127:0] input_entry);
  assign input_entry = '0;
endmodule
