// Drives the registers that the cocotb bench leaves alone, and prints what it sees.
// A beat is 128 bits, and the memory answers every read with the program from its start.

module registers_tb;

  logic clock = 0, reset = 1;
  always #1 clock = !clock;

  logic        aw_valid = 0, w_valid = 0, ar_valid = 0, b_valid, r_valid;
  logic [15:0] address;
  logic [31:0] w_data, r_data;
  logic [3:0]  w_strb;

  logic [127:0] instructions[7];
  logic         read, write, wrote, answer = 0;
  logic [31:0]  read_addr, write_addr;
  logic [7:0]   read_len, read_id, id;
  logic         take;
  int           beat = 0, beats = 0;

  vta_shell #(.MEM_DATA_BITS(128)) dut (
    .clock, .reset,
    .io_host_aw_valid(aw_valid), .io_host_aw_bits_addr(address),
    .io_host_w_valid(w_valid), .io_host_w_bits_data(w_data), .io_host_w_bits_strb(w_strb),
    .io_host_b_valid(b_valid), .io_host_b_ready(1'b1),
    .io_host_ar_valid(ar_valid), .io_host_ar_bits_addr(address),
    .io_host_r_valid(r_valid), .io_host_r_bits_data(r_data), .io_host_r_ready(1'b1),
    .io_mem_ar_valid(read), .io_mem_ar_ready(beat == beats), .io_mem_ar_bits_addr(read_addr),
    .io_mem_ar_bits_len(read_len), .io_mem_ar_bits_id(read_id),
    .io_mem_r_valid(beat != beats), .io_mem_r_ready(take), .io_mem_r_bits_id(id),
    .io_mem_r_bits_data(id == 4 ? instructions[beat] : '0),
    .io_mem_aw_valid(write), .io_mem_aw_ready(1'b1), .io_mem_aw_bits_addr(write_addr),
    .io_mem_w_valid(wrote), .io_mem_w_ready(1'b1), .io_mem_b_valid(answer)
  );

  always @(posedge clock) begin
    if (!reset) begin
      if (beat != beats) begin
        if (take) beat <= beat + 1;
      end else if (read) begin
        $display("read %0d %h", read_id, read_addr);
        {beat, beats, id} <= {32'd0, 32'(read_len) + 32'd1, read_id};
      end
      if (write) $display("write %h", write_addr);
      answer <= wrote;
    end
  end

  task automatic set(logic [15:0] offset, logic [31:0] value, logic [3:0] strobes = '1);
    @(negedge clock) {aw_valid, w_valid, address, w_data, w_strb} = {2'b11, offset, value, strobes};
    @(negedge clock) aw_valid = 0;
    @(negedge clock) w_valid = 0;
    if (!b_valid) $fatal(1, "no write response");
  endtask

  task automatic show(string label, logic [15:0] offset);
    @(negedge clock) {ar_valid, address} = {1'b1, offset};
    @(negedge clock) ar_valid = 0;
    if (!r_valid) $fatal(1, "no read response");
    $display("%s %h", label, r_data);
  endtask

  initial begin
    $readmemh("program.hex", instructions);
    repeat (4) @(negedge clock);
    reset = 0;
    show("idle", 'h00);
    set('h08, 'h11223344);
    set('h08, 'hffffffff, 4'b0100);
    show("strobed", 'h08);
    set('h48, 'h55);
    show("unmapped", 'h48);
    show("unaliased", 'h08);

    set('h08, 7);
    for (int pointer = 0; pointer < 6; pointer++) set(16'('h0c + 4 * pointer), (pointer + 1) << 24);
    set('h00, 1);
    repeat (200) @(negedge clock);
    show("finished", 'h00);
    show("accumulated", 'h24);
    set('h00, 1);
    show("restarted", 'h00);
    $finish;
  end

endmodule
