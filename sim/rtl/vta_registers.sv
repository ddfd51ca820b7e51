// The AXI-Lite registers, at the offsets of upstream's Chisel shell with 32-bit pointers.
// Any other address reads as zero and ignores writes.

`include "vta_isa.svh"

module vta_registers import vta_pkg::*; (
  input  logic        clk_i,
  input  logic        rst_i,

  input  logic        aw_valid_i,
  input  logic [15:0] aw_addr_i,
  output logic        aw_ready_o,
  input  logic        w_valid_i,
  input  logic [31:0] w_data_i,
  input  logic [3:0]  w_strb_i,
  output logic        w_ready_o,
  output logic        b_valid_o,
  input  logic        b_ready_i,
  input  logic        ar_valid_i,
  input  logic [15:0] ar_addr_i,
  output logic        ar_ready_o,
  output logic        r_valid_o,
  output logic [31:0] r_data_o,
  input  logic        r_ready_i,

  output logic        start_o,
  output number_t     insn_count_o,
  output addr_t       insn_addr_o,
  output bases_t      bases_o,
  input  logic        can_start_i,
  input  logic        acc_written_i,
  input  logic        finish_i
);

  typedef enum logic [3:0] {
    RegControl   = 4'(`VTA_CHISEL_REG_CONTROL / 4),  // Bit 0: running. Bit 1: done.
    RegCycles    = 4'(`VTA_CHISEL_REG_CYCLES / 4),
    RegInsnCount = 4'(`VTA_CHISEL_REG_COUNT / 4),
    RegInsnAddr  = 4'(`VTA_CHISEL_REG_ADDRESS / 4),
    RegUopBase   = 4'(`VTA_CHISEL_REG_UOP_BASE / 4),
    RegInpBase   = 4'(`VTA_CHISEL_REG_INP_BASE / 4),
    RegWgtBase   = 4'(`VTA_CHISEL_REG_WGT_BASE / 4),
    RegAccBase   = 4'(`VTA_CHISEL_REG_ACC_BASE / 4),
    RegOutBase   = 4'(`VTA_CHISEL_REG_OUT_BASE / 4),
    RegAccWrites = 4'(`VTA_CHISEL_REG_ACC_WRITES / 4)
  } register_e;

  localparam int unsigned NumRegisters = 32'(RegAccWrites) + 1;
  localparam logic [31:0] Done         = `VTA_CHISEL_DONE;

  logic [NumRegisters-1:0][31:0] values_q;
  logic [15:0]                   write_addr_q;
  logic [31:0]                   cycles_q, acc_writes_q;
  logic                          write, running, started_q;

  function automatic logic exists(logic [15:0] addr);
    return 32'(addr) < 4 * NumRegisters;
  endfunction

  assign aw_ready_o = !w_ready_o && !b_valid_o;
  assign ar_ready_o = !r_valid_o;
  assign write      = w_valid_i && w_ready_o;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      w_ready_o <= 1'b0;
      b_valid_o <= 1'b0;
    end else if (aw_valid_i && aw_ready_o) begin
      w_ready_o    <= 1'b1;
      write_addr_q <= aw_addr_i;
    end else if (write) begin
      w_ready_o <= 1'b0;
      b_valid_o <= 1'b1;
    end else if (b_ready_i) begin
      b_valid_o <= 1'b0;
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      r_valid_o <= 1'b0;
    end else if (ar_valid_i && ar_ready_o) begin
      r_valid_o <= 1'b1;
      r_data_o  <= exists(ar_addr_i) ? values_q[ar_addr_i[5:2]] : '0;
    end else if (r_ready_i) begin
      r_valid_o <= 1'b0;
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      values_q <= '0;
    end else begin
      if (write && exists(write_addr_q)) begin
        for (int unsigned lane = 0; lane < 4; lane++) begin
          if (w_strb_i[lane]) values_q[write_addr_q[5:2]][8*lane +: 8] <= w_data_i[8*lane +: 8];
        end
      end
      if (finish_i) begin
        values_q[RegControl]   <= Done;
        values_q[RegCycles]    <= cycles_q;
        values_q[RegAccWrites] <= acc_writes_q;
      end
    end
  end

  // A start waits while fetch is still dealing out what followed the last run's FINISH.
  assign running = values_q[RegControl][0];
  assign start_o = running && !started_q && can_start_i;

  always_ff @(posedge clk_i) begin
    if (rst_i || !running) begin
      started_q    <= 1'b0;
      cycles_q     <= '0;
      acc_writes_q <= '0;
    end else begin
      started_q    <= started_q || start_o;
      cycles_q     <= cycles_q + 1;
      acc_writes_q <= acc_writes_q + 32'(acc_written_i);
    end
  end

  assign insn_count_o = values_q[RegInsnCount];
  assign insn_addr_o  = values_q[RegInsnAddr];
  assign bases_o      = values_q[RegOutBase:RegUopBase];

endmodule
