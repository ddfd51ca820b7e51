// A buffer that only LOAD fills, with the reader that fills it.

module vta_loaded_buffer import vta_pkg::*; #(
  parameter int unsigned BusBytes = 8,
  parameter logic [23:0] Name     = "INP",
  parameter int unsigned Bytes    = 16,
  parameter int unsigned Depth    = 512
) (
  input  logic                  clk_i,
  input  logic                  rst_i,

  input  logic                  start_i,
  input  addr_t                 base_i,
  input  transfer_t             transfer_i,
  input  number_t               writer_i,
  output logic                  idle_o,
  output logic                  written_o,

  output logic                  burst_valid_o,
  output burst_t                burst_o,
  input  logic                  burst_ready_i,
  input  logic                  beat_valid_i,
  input  logic [BusBytes*8-1:0] beat_i,
  output logic                  beat_ready_o,

  input  logic                  read_i,
  input  index_t                read_index_i,
  output logic [Bytes*8-1:0]    read_data_o,
  input  number_t               reader_i
);

  index_t             index;
  logic [Bytes*8-1:0] element;

  vta_reader #(.BusBytes(BusBytes), .ElementBytes(Bytes)) u_reader (
    .clk_i,
    .rst_i,
    .start_i,
    .addr_i   (element_address(base_i, transfer_i.dram_base, Bytes)),
    .transfer_i,
    .idle_o,
    .burst_valid_o,
    .burst_o,
    .burst_ready_i,
    .beat_valid_i,
    .beat_i,
    .beat_ready_o,
    .valid_o  (written_o),
    .index_o  (index),
    .element_o(element)
  );

  vta_buffer #(.Name(Name), .Bytes(Bytes), .Depth(Depth)) u_buffer (
    .clk_i,
    .rst_i,
    .write_i      (written_o),
    .write_index_i(index),
    .write_data_i (element),
    .writer_i,
    .read_i,
    .read_index_i,
    .read_data_o,
    .reader_i
  );

endmodule
