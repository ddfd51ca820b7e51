// A reference VTA, with the ports and registers of upstream's Chisel shell.
// The reset is synchronous and active high.

module vta_shell import vta_pkg::*; #(
  parameter int unsigned MEM_DATA_BITS = 64  // A power of two from 32 to 1024.
) (
  input  logic                       clock,
  input  logic                       reset,

  // AXI-Lite slave
  input  logic                       io_host_aw_valid,
  output logic                       io_host_aw_ready,
  input  logic [15:0]                io_host_aw_bits_addr,
  input  logic                       io_host_w_valid,
  output logic                       io_host_w_ready,
  input  logic [31:0]                io_host_w_bits_data,
  input  logic [3:0]                 io_host_w_bits_strb,
  output logic                       io_host_b_valid,
  input  logic                       io_host_b_ready,
  output logic [1:0]                 io_host_b_bits_resp,
  input  logic                       io_host_ar_valid,
  output logic                       io_host_ar_ready,
  input  logic [15:0]                io_host_ar_bits_addr,
  output logic                       io_host_r_valid,
  input  logic                       io_host_r_ready,
  output logic [31:0]                io_host_r_bits_data,
  output logic [1:0]                 io_host_r_bits_resp,

  // AXI4 master
  output logic                       io_mem_aw_valid,
  input  logic                       io_mem_aw_ready,
  output logic [31:0]                io_mem_aw_bits_addr,
  output logic [7:0]                 io_mem_aw_bits_id,
  output logic                       io_mem_aw_bits_user,
  output logic [7:0]                 io_mem_aw_bits_len,
  output logic [2:0]                 io_mem_aw_bits_size,
  output logic [1:0]                 io_mem_aw_bits_burst,
  output logic [1:0]                 io_mem_aw_bits_lock,
  output logic [3:0]                 io_mem_aw_bits_cache,
  output logic [2:0]                 io_mem_aw_bits_prot,
  output logic [3:0]                 io_mem_aw_bits_qos,
  output logic [3:0]                 io_mem_aw_bits_region,
  output logic                       io_mem_w_valid,
  input  logic                       io_mem_w_ready,
  output logic [MEM_DATA_BITS-1:0]   io_mem_w_bits_data,
  output logic [MEM_DATA_BITS/8-1:0] io_mem_w_bits_strb,
  output logic                       io_mem_w_bits_last,
  output logic [7:0]                 io_mem_w_bits_id,
  output logic                       io_mem_w_bits_user,
  input  logic                       io_mem_b_valid,
  output logic                       io_mem_b_ready,
  input  logic [1:0]                 io_mem_b_bits_resp,
  input  logic [7:0]                 io_mem_b_bits_id,
  input  logic                       io_mem_b_bits_user,
  output logic                       io_mem_ar_valid,
  input  logic                       io_mem_ar_ready,
  output logic [31:0]                io_mem_ar_bits_addr,
  output logic [7:0]                 io_mem_ar_bits_id,
  output logic                       io_mem_ar_bits_user,
  output logic [7:0]                 io_mem_ar_bits_len,
  output logic [2:0]                 io_mem_ar_bits_size,
  output logic [1:0]                 io_mem_ar_bits_burst,
  output logic [1:0]                 io_mem_ar_bits_lock,
  output logic [3:0]                 io_mem_ar_bits_cache,
  output logic [2:0]                 io_mem_ar_bits_prot,
  output logic [3:0]                 io_mem_ar_bits_qos,
  output logic [3:0]                 io_mem_ar_bits_region,
  input  logic                       io_mem_r_valid,
  output logic                       io_mem_r_ready,
  input  logic [MEM_DATA_BITS-1:0]   io_mem_r_bits_data,
  input  logic [1:0]                 io_mem_r_bits_resp,
  input  logic                       io_mem_r_bits_last,
  input  logic [7:0]                 io_mem_r_bits_id,
  input  logic                       io_mem_r_bits_user,

  // For hang reports; they may be left open. `busy` means that a buffer is being written. The bits
  // of `waiting`, from 0: load for compute, compute for load, compute for store, store for compute.
  output logic                       io_debug_busy,
  output logic [3:0]                 io_debug_waiting,
  output logic                       io_debug_load_started,
  output logic                       io_debug_compute_started,
  output logic                       io_debug_store_started
);

  localparam int unsigned BusBytes = MEM_DATA_BITS / 8;

  localparam logic [2:0] BeatSize  = 3'($clog2(BusBytes));
  localparam logic [1:0] BurstIncr = 2'b01;
  localparam logic [1:0] RespOkay  = 2'b00;
  localparam logic [3:0] Cacheable = 4'b1111;  // With user set, coherent on a Zynq's ACP.

  if (!(MEM_DATA_BITS inside {32, 64, 128, 256, 512, 1024})) begin : gen_bad_width
    $fatal(1, "MEM_DATA_BITS is %0d; use a power of two from 32 to 1024", MEM_DATA_BITS);
  end

  logic    start, can_start, finish, acc_written;
  number_t insn_count;
  addr_t   insn_addr;
  bases_t  bases;
  burst_t  ar_burst, aw_burst;

  vta_registers u_registers (
    .clk_i        (clock),
    .rst_i        (reset),
    .aw_valid_i   (io_host_aw_valid),
    .aw_addr_i    (io_host_aw_bits_addr),
    .aw_ready_o   (io_host_aw_ready),
    .w_valid_i    (io_host_w_valid),
    .w_data_i     (io_host_w_bits_data),
    .w_strb_i     (io_host_w_bits_strb),
    .w_ready_o    (io_host_w_ready),
    .b_valid_o    (io_host_b_valid),
    .b_ready_i    (io_host_b_ready),
    .ar_valid_i   (io_host_ar_valid),
    .ar_addr_i    (io_host_ar_bits_addr),
    .ar_ready_o   (io_host_ar_ready),
    .r_valid_o    (io_host_r_valid),
    .r_data_o     (io_host_r_bits_data),
    .r_ready_i    (io_host_r_ready),
    .start_o      (start),
    .insn_count_o (insn_count),
    .insn_addr_o  (insn_addr),
    .bases_o      (bases),
    .can_start_i  (can_start),
    .acc_written_i(acc_written),
    .finish_i     (finish)
  );

  vta_core #(.BusBytes(BusBytes)) u_core (
    .clk_i        (clock),
    .rst_i        (reset),
    .start_i      (start),
    .insn_count_i (insn_count),
    .insn_addr_i  (insn_addr),
    .bases_i      (bases),
    .can_start_o  (can_start),
    .acc_written_o(acc_written),
    .finish_o     (finish),
    .ar_valid_o   (io_mem_ar_valid),
    .ar_burst_o   (ar_burst),
    .ar_id_o      (io_mem_ar_bits_id),
    .ar_ready_i   (io_mem_ar_ready),
    .r_valid_i    (io_mem_r_valid),
    .r_data_i     (io_mem_r_bits_data),
    .r_id_i       (io_mem_r_bits_id),
    .r_ready_o    (io_mem_r_ready),
    .aw_valid_o   (io_mem_aw_valid),
    .aw_burst_o   (aw_burst),
    .aw_ready_i   (io_mem_aw_ready),
    .w_valid_o    (io_mem_w_valid),
    .w_data_o     (io_mem_w_bits_data),
    .w_strb_o     (io_mem_w_bits_strb),
    .w_last_o     (io_mem_w_bits_last),
    .w_ready_i    (io_mem_w_ready),
    .b_valid_i    (io_mem_b_valid),
    .busy_o       (io_debug_busy),
    .started_o    ({io_debug_store_started, io_debug_compute_started, io_debug_load_started}),
    .waiting_o    (io_debug_waiting)
  );

  assign io_host_b_bits_resp = RespOkay;
  assign io_host_r_bits_resp = RespOkay;

  assign io_mem_ar_bits_addr = ar_burst.addr;
  assign io_mem_ar_bits_len  = ar_burst.len;
  assign io_mem_aw_bits_addr = aw_burst.addr;
  assign io_mem_aw_bits_len  = aw_burst.len;
  assign io_mem_aw_bits_id   = '0;
  assign io_mem_w_bits_id    = '0;
  assign io_mem_w_bits_user  = 1'b1;
  assign io_mem_b_ready      = 1'b1;

  assign io_mem_aw_bits_size   = BeatSize;
  assign io_mem_aw_bits_burst  = BurstIncr;
  assign io_mem_aw_bits_cache  = Cacheable;
  assign io_mem_aw_bits_user   = 1'b1;
  assign io_mem_aw_bits_lock   = '0;
  assign io_mem_aw_bits_prot   = '0;
  assign io_mem_aw_bits_qos    = '0;
  assign io_mem_aw_bits_region = '0;

  assign io_mem_ar_bits_size   = BeatSize;
  assign io_mem_ar_bits_burst  = BurstIncr;
  assign io_mem_ar_bits_cache  = Cacheable;
  assign io_mem_ar_bits_user   = 1'b1;
  assign io_mem_ar_bits_lock   = '0;
  assign io_mem_ar_bits_prot   = '0;
  assign io_mem_ar_bits_qos    = '0;
  assign io_mem_ar_bits_region = '0;

  // Readers count their own beats, and upstream's registers have no place to report a bus error.
  logic unused_inputs;
  assign unused_inputs = ^{io_mem_b_bits_resp, io_mem_b_bits_id, io_mem_b_bits_user,
                           io_mem_r_bits_resp, io_mem_r_bits_last, io_mem_r_bits_user};

endmodule
