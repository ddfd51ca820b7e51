// The load module: fills the input and weight buffers, which compute reads.

module vta_load import vta_pkg::*; #(
  parameter int unsigned BusBytes = 8
) (
  input  logic                     clk_i,
  input  logic                     rst_i,

  input  logic                     start_i,
  input  insn_t                    insn_i,
  input  number_t                  number_i,
  input  addr_t                    inp_base_i,
  input  addr_t                    wgt_base_i,
  output logic                     idle_o,
  output logic                     busy_o,  // An entry was written in this cycle.

  output logic   [ReadWgt:ReadInp] burst_valid_o,
  output burst_t [ReadWgt:ReadInp] burst_o,
  input  logic   [ReadWgt:ReadInp] burst_ready_i,
  input  logic   [ReadWgt:ReadInp] beat_valid_i,
  input  logic   [BusBytes*8-1:0]  beat_i,
  output logic   [ReadWgt:ReadInp] beat_ready_o,

  input  logic                     read_i,
  input  index_t                   inp_index_i,
  input  index_t                   wgt_index_i,
  input  number_t                  reader_i,
  output inp_t                     inp_o,
  output wgt_t                     wgt_o
);

  transfer_t transfer;
  logic      inp_idle, wgt_idle, inp_written, wgt_written;

  assign transfer = transfer_of(insn_i);
  assign idle_o   = inp_idle && wgt_idle;
  assign busy_o   = inp_written || wgt_written;

  vta_loaded_buffer #(.BusBytes(BusBytes), .Name("INP"), .Bytes(InpBytes), .Depth(InpDepth)) u_inp (
    .clk_i,
    .rst_i,
    .start_i      (start_i && memory_of(insn_i) == MemInp),
    .base_i       (inp_base_i),
    .transfer_i   (transfer),
    .writer_i     (number_i),
    .idle_o       (inp_idle),
    .written_o    (inp_written),
    .burst_valid_o(burst_valid_o[ReadInp]),
    .burst_o      (burst_o[ReadInp]),
    .burst_ready_i(burst_ready_i[ReadInp]),
    .beat_valid_i (beat_valid_i[ReadInp]),
    .beat_i,
    .beat_ready_o (beat_ready_o[ReadInp]),
    .read_i,
    .read_index_i (inp_index_i),
    .read_data_o  (inp_o),
    .reader_i
  );

  vta_loaded_buffer #(.BusBytes(BusBytes), .Name("WGT"), .Bytes(WgtBytes), .Depth(WgtDepth)) u_wgt (
    .clk_i,
    .rst_i,
    .start_i      (start_i && memory_of(insn_i) == MemWgt),
    .base_i       (wgt_base_i),
    .transfer_i   (transfer),
    .writer_i     (number_i),
    .idle_o       (wgt_idle),
    .written_o    (wgt_written),
    .burst_valid_o(burst_valid_o[ReadWgt]),
    .burst_o      (burst_o[ReadWgt]),
    .burst_ready_i(burst_ready_i[ReadWgt]),
    .beat_valid_i (beat_valid_i[ReadWgt]),
    .beat_i,
    .beat_ready_o (beat_ready_o[ReadWgt]),
    .read_i,
    .read_index_i (wgt_index_i),
    .read_data_o  (wgt_o),
    .reader_i
  );

endmodule
