// Steps through a padded 2-D transfer in buffer order, a chunk at a time.
//
// A chunk is the smaller of an element and a beat; a padding element is always one step. Elements
// are aligned to their size, so the address alone places a chunk in its element and in its beat.
// transfer_i must hold still from start_i until valid_o falls.

module vta_walker import vta_pkg::*; #(
  parameter int unsigned BusBytes     = 8,
  parameter int unsigned ElementBytes = 16
) (
  input  logic      clk_i,
  input  logic      rst_i,

  input  logic      start_i,
  input  addr_t     addr_i,
  input  transfer_t transfer_i,

  output logic      valid_o,
  output logic      padding_o,
  output index_t    index_o,
  output addr_t     addr_o,
  output logic      ends_element_o,
  output logic      ends_beat_o,
  output logic      ends_row_o,  // The last chunk of the row's data: padding may follow.
  input  logic      ready_i
);

  localparam int unsigned ChunkBytes = smaller(BusBytes, ElementBytes);

  typedef logic [16:0] count_t;

  count_t x_q, x_data_end, x_end;
  count_t y_q, y_data_end, y_end;
  addr_t  row_q, next_row, next_addr;
  logic   padding_row, padding_column;

  assign x_data_end = count_t'(transfer_i.x_pad_0) + count_t'(transfer_i.x_size);
  assign y_data_end = count_t'(transfer_i.y_pad_0) + count_t'(transfer_i.y_size);
  assign x_end      = x_data_end + count_t'(transfer_i.x_pad_1);
  assign y_end      = y_data_end + count_t'(transfer_i.y_pad_1);
  assign next_row   = row_q + transfer_i.x_stride * ElementBytes;
  assign next_addr  = addr_o + ChunkBytes;

  assign padding_column = x_q < count_t'(transfer_i.x_pad_0) || x_q >= x_data_end;
  assign padding_row    = y_q < count_t'(transfer_i.y_pad_0) || y_q >= y_data_end;
  assign padding_o      = padding_row || padding_column;

  assign ends_element_o = padding_o || next_addr % ElementBytes == 0;
  assign ends_row_o     = ends_element_o && x_q + 1'b1 == x_data_end;
  assign ends_beat_o    = ends_row_o || next_addr % BusBytes == 0;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      valid_o <= 1'b0;
    end else if (start_i) begin
      valid_o <= transfer_i.x_size != '0 && y_end != '0;
      x_q     <= '0;
      y_q     <= '0;
      index_o <= index_t'(transfer_i.sram_base);
      row_q   <= addr_i;
      addr_o  <= addr_i;
    end else if (valid_o && ready_i) begin
      if (!padding_o) addr_o <= next_addr;
      if (ends_element_o) begin
        index_o <= index_o + 1'b1;
        x_q     <= x_q + 1'b1;
        if (x_q + 1'b1 == x_end) begin
          valid_o <= y_q + 1'b1 != y_end;
          x_q     <= '0;
          y_q     <= y_q + 1'b1;
          if (!padding_row) begin
            row_q  <= next_row;
            addr_o <= next_row;
          end
        end
      end
    end
  end

  // The caller has turned dram_base into addr_i.
  logic unused_dram_base;
  assign unused_dram_base = ^transfer_i.dram_base;

endmodule
