// A block RAM with one write port and one read port.
// Read data comes a cycle later and holds until the next read. A read of the entry that is being
// written gives the old value.

module vta_ram #(
  parameter  int unsigned Width    = 32,
  parameter  int unsigned Depth    = 512,
  localparam int unsigned AddrBits = $clog2(Depth)
) (
  input  logic                clk_i,

  input  logic                write_i,
  input  logic [AddrBits-1:0] write_addr_i,
  input  logic [Width-1:0]    write_data_i,

  input  logic                read_i,
  input  logic [AddrBits-1:0] read_addr_i,
  output logic [Width-1:0]    read_data_o
);

  (* ram_style = "block" *) logic [Width-1:0] entries_q[Depth];

  always_ff @(posedge clk_i) begin
    if (read_i) read_data_o <= entries_q[read_addr_i];
    if (write_i) entries_q[write_addr_i] <= write_data_i;
  end

endmodule
