`include "ports.svh"

// `ready` takes a start. With SHOWS_DONE, 0x18 reads `done`.
module control_bus #(
    parameter bit SHOWS_DONE = 0
) (
    input ap_clk, ap_rst_n, idle, ready, done,
    output logic started,
    output logic [31:0] values[16],
    `SLAVE(s_axi_CONTROL_BUS)
);
  logic answering, responding, restarts;
  logic [31:0] answer;
  wire write = s_axi_CONTROL_BUS_AWVALID && s_axi_CONTROL_BUS_WVALID && !responding;
  assign {s_axi_CONTROL_BUS_AWREADY, s_axi_CONTROL_BUS_WREADY} = {2{write}};
  assign {s_axi_CONTROL_BUS_BVALID, s_axi_CONTROL_BUS_ARREADY} = {responding, !answering};
  assign {s_axi_CONTROL_BUS_RVALID, s_axi_CONTROL_BUS_RDATA} = {answering, answer};

  always_ff @(posedge ap_clk) begin
    responding <= write || responding && !s_axi_CONTROL_BUS_BREADY;
    answering <= answering ? !s_axi_CONTROL_BUS_RREADY : s_axi_CONTROL_BUS_ARVALID;
    if (!answering)
      answer <= s_axi_CONTROL_BUS_ARADDR == 0 ? 32'({idle, 1'b0, started})
          : s_axi_CONTROL_BUS_ARADDR == 'h18 && SHOWS_DONE ? 32'(done)
          : values[s_axi_CONTROL_BUS_ARADDR[5:2]];
    if (ready) started <= restarts;
    if (write) values[s_axi_CONTROL_BUS_AWADDR[5:2]] <= s_axi_CONTROL_BUS_WDATA;
    if (write && s_axi_CONTROL_BUS_AWADDR == 0)
      {restarts, started} <= {s_axi_CONTROL_BUS_WDATA[7], s_axi_CONTROL_BUS_WDATA[0]};
    if (!ap_rst_n) {answering, responding, restarts, started} <= '0;
  end
endmodule

// One burst for each entry.
module reader #(
    parameter int BITS = 64, MOST = 64
) (
    input clk, rst_n, wanted,
    input [31:0] address, bytes,
    output ar_valid, r_ready, aw_valid, w_valid,
    output [31:0] ar_addr,
    output [7:0] ar_len,
    input ar_ready, r_valid, r_last,
    input [BITS-1:0] r_data,
    output logic [MOST-1:0] entry,
    output logic arrived
);
  logic asked;
  int beat;
  assign {ar_valid, r_ready, aw_valid, w_valid} = {wanted && !asked, 3'b100};
  assign {ar_addr, ar_len} = {address, 8'(bytes * 8 / BITS - 1)};

  always_ff @(posedge clk) begin
    if (ar_valid && ar_ready) {asked, beat} <= {1'b1, 32'd0};
    if (r_valid) {entry[beat*BITS+:BITS], beat} <= {r_data, beat + 32'd1};
    arrived <= r_valid && r_last;
    if (arrived || !rst_n) {asked, arrived} <= '0;
  end
endmodule

// Where entry number `step` of a LOAD or STORE lies.
module walker (
    input [127:0] insn,
    input pads,
    input [31:0] step,
    output [31:0] sram, dram,
    output is_padding, finished
);
  wire [31:0] left = pads ? `FIELD(insn, MEM_X_PAD_0) : 0, top = pads ? `FIELD(insn, MEM_Y_PAD_0) : 0;
  wire [31:0] width = left + `FIELD(insn, MEM_X_SIZE) + (pads ? `FIELD(insn, MEM_X_PAD_1) : 0);
  wire [31:0] height = top + `FIELD(insn, MEM_Y_SIZE) + (pads ? `FIELD(insn, MEM_Y_PAD_1) : 0);
  wire [31:0] x = step % width - left, y = step / width - top;
  assign sram = `FIELD(insn, MEM_SRAM_BASE) + step;
  assign dram = `FIELD(insn, MEM_DRAM_BASE) + y * `FIELD(insn, MEM_X_STRIDE) + x;
  assign is_padding = x >= `FIELD(insn, MEM_X_SIZE) || y >= `FIELD(insn, MEM_Y_SIZE);
  assign finished = step == width * height;
endmodule
