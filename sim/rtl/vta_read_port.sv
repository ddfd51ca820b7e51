// Shares AXI's read channels between the readers, and routes each beat back by its ID.
// Both directions pass through a register, so no input reaches an output in the same cycle.

module vta_read_port import vta_pkg::*; #(
  parameter int unsigned BusBytes = 8
) (
  input  logic                    clk_i,
  input  logic                    rst_i,

  input  logic   [NumReaders-1:0] burst_valid_i,
  input  burst_t [NumReaders-1:0] burst_i,
  output logic   [NumReaders-1:0] burst_ready_o,

  output logic   [NumReaders-1:0] beat_valid_o,
  output logic   [BusBytes*8-1:0] beat_o,
  input  logic   [NumReaders-1:0] beat_ready_i,

  output logic                    ar_valid_o,
  output burst_t                  ar_burst_o,
  output logic   [7:0]            ar_id_o,
  input  logic                    ar_ready_i,

  input  logic                    r_valid_i,
  input  logic   [BusBytes*8-1:0] r_data_i,
  input  logic   [7:0]            r_id_i,
  output logic                    r_ready_o
);

  logic ar_free;

  assign ar_free = !ar_valid_o || ar_ready_i;
  // x & -x is the lowest bit that is set. Every transfer ends, so the others do not starve.
  assign burst_ready_o = ar_free ? burst_valid_i & -burst_valid_i : '0;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      ar_valid_o <= 1'b0;
    end else if (ar_free) begin
      ar_valid_o <= burst_valid_i != '0;
      for (int unsigned reader = 0; reader < NumReaders; reader++) begin
        if (burst_ready_o[reader]) begin
          ar_burst_o <= burst_i[reader];
          ar_id_o    <= 8'(reader);
        end
      end
    end
  end

  assign r_ready_o = (beat_valid_o & ~beat_ready_i) == '0;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      beat_valid_o <= '0;
    end else if (r_ready_o) begin
      beat_valid_o <= NumReaders'(r_valid_i) << r_id_i;
      if (r_valid_i) beat_o <= r_data_i;
    end
  end

endmodule
