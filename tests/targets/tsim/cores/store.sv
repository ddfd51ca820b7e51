`include "ports.svh"

module store (
    input ap_clk, ap_rst_n,
    `SLAVE(s_axi_CONTROL_BUS),
    `MASTER(m_axi_data_port, 64),
    `STREAM_IN(store_queue_V_V, 128),
    `STREAM_IN(g2s_dep_queue_V, 8),
    `STREAM_OUT(s2g_dep_queue_V, 8),
    `RAM(out_mem_V, 128)
);
  enum {ADDRESS, LOW_HALF, HIGH_HALF, RESPONSE} phase;
  logic started, busy, finished;
  logic [127:0] insn, entry;
  logic [31:0] values[16], step, sram, dram;
  wire pops = store_queue_V_V_TDATA[`VTA_COMMON_POP_PREV_LSB];
  wire store_queue_V_V_TDATA_blk_n = busy || store_queue_V_V_TVALID;
  wire g2s_dep_queue_V_TDATA_blk_n = busy || !pops || g2s_dep_queue_V_TVALID;
  wire takes = started && !busy && store_queue_V_V_TVALID && g2s_dep_queue_V_TDATA_blk_n;
  wire [0:0] ap_CS_fsm = !busy, ap_NS_fsm = !takes;
  assign {store_queue_V_V_TREADY, g2s_dep_queue_V_TREADY} = {takes, takes && pops};
  assign s2g_dep_queue_V_TVALID = busy && finished && insn[`VTA_COMMON_PUSH_PREV_LSB];

  control_bus registers (.*, .idle(!started), .ready(1'b0), .done(1'b0));
  walker walk (.*, .pads(1'b0), .is_padding());
  `USE_RAM(out_mem_V, 128, sram, 1'b0, 0)

  assign entry = out_mem_V_Dout_A;
  assign {m_axi_data_port_ARVALID, m_axi_data_port_BREADY, m_axi_data_port_AWLEN} = {2'b01, 8'd1};
  assign m_axi_data_port_AWVALID = busy && !finished && phase == ADDRESS;
  assign m_axi_data_port_AWADDR = values['h10/4] + dram * `VTA_OUT_BYTES;
  assign m_axi_data_port_WVALID = phase inside {LOW_HALF, HIGH_HALF};
  assign m_axi_data_port_WLAST = phase == HIGH_HALF;
  assign m_axi_data_port_WDATA = phase == HIGH_HALF ? entry[127:64] : entry[63:0];

  always_ff @(posedge ap_clk) begin
    if (takes) {busy, insn, step} <= {1'b1, store_queue_V_V_TDATA, 32'd0};
    if (m_axi_data_port_AWVALID && m_axi_data_port_AWREADY) phase <= LOW_HALF;
    if (m_axi_data_port_WVALID && m_axi_data_port_WREADY)
      phase <= phase == LOW_HALF ? HIGH_HALF : RESPONSE;
    if (m_axi_data_port_BVALID) step <= step + 1;
    if (m_axi_data_port_BVALID || !ap_rst_n) phase <= ADDRESS;
    if (busy && finished || !ap_rst_n) busy <= 0;
  end
endmodule
