// An on-chip buffer: a RAM that, in simulation, refuses an index past its end.

module vta_buffer import vta_pkg::*; #(
  parameter logic [23:0] Name  = "ACC",
  parameter int unsigned Bytes = 4,
  parameter int unsigned Depth = 512
) (
  input  logic               clk_i,
  input  logic               rst_i,

  input  logic               write_i,
  input  index_t             write_index_i,
  input  logic [Bytes*8-1:0] write_data_i,
  input  number_t            writer_i,  // The instruction that an assertion names.

  input  logic               read_i,
  input  index_t             read_index_i,
  output logic [Bytes*8-1:0] read_data_o,
  input  number_t            reader_i
);

  localparam int unsigned AddrBits = $clog2(Depth);

  vta_ram #(.Width(Bytes * 8), .Depth(Depth)) u_ram (
    .clk_i,
    .write_i,
    .write_addr_i(write_index_i[AddrBits-1:0]),
    .write_data_i,
    .read_i,
    .read_addr_i (read_index_i[AddrBits-1:0]),
    .read_data_o
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (write_i && !rst_i) begin
      WriteInRange: assert (write_index_i < index_t'(Depth))
      else $fatal(1, "instruction %0d writes %s entry %0d, but the buffer has %0d entries",
                  writer_i, Name, write_index_i, Depth);
    end
    if (read_i && !rst_i) begin
      ReadInRange: assert (read_index_i < index_t'(Depth))
      else $fatal(1, "instruction %0d reads %s entry %0d, but the buffer has %0d entries",
                  reader_i, Name, read_index_i, Depth);
    end
  end
`endif

endmodule
