// Cuts the rows of a 2-D transfer into AXI bursts of whole, aligned beats.
// The sizes must hold still from start_i until valid_o falls.

module vta_bursts import vta_pkg::*; #(
  parameter int unsigned BusBytes     = 8,
  parameter int unsigned ElementBytes = 16
) (
  input  logic        clk_i,
  input  logic        rst_i,

  input  logic        start_i,
  input  addr_t       addr_i,
  input  logic [15:0] y_size_i,
  input  logic [15:0] x_size_i,
  input  logic [15:0] x_stride_i,

  output logic        valid_o,
  output burst_t      burst_o,
  input  logic        ready_i
);

  localparam addr_t BeatMask   = BusBytes - 1;
  localparam addr_t WindowMask = window_bytes(BusBytes) - 1;

  logic [15:0] rows_left_q;
  addr_t       row_q, first_q;
  addr_t       next_row, row_last, window_last, last;  // The last bytes, not one past them.

  assign next_row    = row_q + x_stride_i * ElementBytes;
  assign row_last    = row_q + x_size_i * ElementBytes - 1;
  assign window_last = first_q | WindowMask;
  assign last        = smaller(row_last, window_last);

  assign valid_o      = rows_left_q != '0;
  assign burst_o.addr = first_q & ~BeatMask;
  assign burst_o.len  = 8'(last / BusBytes - first_q / BusBytes);

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      rows_left_q <= '0;
    end else if (start_i) begin
      rows_left_q <= x_size_i == '0 ? '0 : y_size_i;
      row_q       <= addr_i;
      first_q     <= addr_i;
    end else if (valid_o && ready_i) begin
      if (last == row_last) begin
        rows_left_q <= rows_left_q - 1'b1;
        row_q       <= next_row;
        first_q     <= next_row;
      end else begin
        first_q <= last + 1;
      end
    end
  end

endmodule
