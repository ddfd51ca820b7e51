`include "ports.svh"

module fetch (
    input ap_clk, ap_rst_n,
    `SLAVE(s_axi_CONTROL_BUS),
    `MASTER(m_axi_ins_port, 128),
    `STREAM_OUT(load_queue_V_V, 128),
    `STREAM_OUT(gemm_queue_V_V, 128),
    `STREAM_OUT(store_queue_V_V, 128)
);
  logic started, offering, arrived;
  logic [127:0] insn;
  logic [31:0] values[16], number;
  wire ready = started && number == values['h10/4];
  control_bus registers (.*, .idle(!started), .done(1'b0));
  reader #(128, 128) next (`READS(m_axi_ins_port), .wanted(started && !ready && !offering),
      .address(values['h18/4] + 16 * number), .bytes(16), .entry(insn), .arrived);

  wire [31:0] opcode = `FIELD(insn, COMMON_OPCODE);
  wire [31:0] memory = `FIELD(insn, MEM_MEMORY_TYPE);
  wire loads = opcode == `VTA_OPCODE_LOAD && memory inside {`VTA_MEMORY_INP, `VTA_MEMORY_WGT};
  wire stores = opcode == `VTA_OPCODE_STORE;
  assign {load_queue_V_V_TDATA, gemm_queue_V_V_TDATA, store_queue_V_V_TDATA} = {3{insn}};
  assign {load_queue_V_V_TVALID, gemm_queue_V_V_TVALID, store_queue_V_V_TVALID} =
      offering ? {loads, !loads && !stores, stores} : '0;
  wire room = loads ? load_queue_V_V_TREADY : stores ? store_queue_V_V_TREADY : gemm_queue_V_V_TREADY;

  always_ff @(posedge ap_clk) begin
    if (arrived) offering <= 1;
    if (offering && room) {offering, number} <= {1'b0, number + 32'd1};
    if (ready || !ap_rst_n) {offering, number} <= '0;
  end
endmodule
