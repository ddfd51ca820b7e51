// Fetch, and the load, compute and store modules that run side by side, each behind its queue.

module vta_core import vta_pkg::*; #(
  parameter int unsigned BusBytes = 8
) (
  input  logic                  clk_i,
  input  logic                  rst_i,

  input  logic                  start_i,
  input  number_t               insn_count_i,
  input  addr_t                 insn_addr_i,
  input  bases_t                bases_i,
  output logic                  can_start_o,
  output logic                  acc_written_o,
  output logic                  finish_o,

  output logic                  ar_valid_o,
  output burst_t                ar_burst_o,
  output logic [7:0]            ar_id_o,
  input  logic                  ar_ready_i,
  input  logic                  r_valid_i,
  input  logic [BusBytes*8-1:0] r_data_i,
  input  logic [7:0]            r_id_i,
  output logic                  r_ready_o,

  output logic                  aw_valid_o,
  output burst_t                aw_burst_o,
  input  logic                  aw_ready_i,
  output logic                  w_valid_o,
  output logic [BusBytes*8-1:0] w_data_o,
  output logic [BusBytes-1:0]   w_strb_o,
  output logic                  w_last_o,
  input  logic                  w_ready_i,
  input  logic                  b_valid_i,

  output logic                  busy_o,
  output logic [2:0]            started_o,  // By queue_e.
  output logic [3:0]            waiting_o
);

  logic   [NumReaders-1:0] burst_valid, burst_ready, beat_valid, beat_ready;
  burst_t [NumReaders-1:0] burst;
  logic   [BusBytes*8-1:0] beat;

  logic [2:0] push, full;
  insn_t      fetched;
  number_t    fetched_number;

  logic    load_busy, compute_busy;
  logic    load_idle, compute_idle, store_idle;
  insn_t   load_insn, compute_insn, store_insn;
  number_t load_number, compute_number, store_number;
  sides_t  load_tokens, compute_tokens, store_tokens;
  sides_t  load_waiting, compute_waiting, store_waiting;

  logic   operands_read, out_write;
  index_t inp_index, wgt_index, out_index;
  inp_t   inp;
  wgt_t   wgt;
  out_t   out;

  vta_read_port #(.BusBytes(BusBytes)) u_read_port (
    .clk_i,
    .rst_i,
    .burst_valid_i(burst_valid),
    .burst_i      (burst),
    .burst_ready_o(burst_ready),
    .beat_valid_o (beat_valid),
    .beat_o       (beat),
    .beat_ready_i (beat_ready),
    .ar_valid_o,
    .ar_burst_o,
    .ar_id_o,
    .ar_ready_i,
    .r_valid_i,
    .r_data_i,
    .r_id_i,
    .r_ready_o
  );

  vta_fetch #(.BusBytes(BusBytes)) u_fetch (
    .clk_i,
    .rst_i,
    .start_i,
    .addr_i       (insn_addr_i),
    .count_i      (insn_count_i),
    .idle_o       (can_start_o),
    .burst_valid_o(burst_valid[ReadInsn]),
    .burst_o      (burst[ReadInsn]),
    .burst_ready_i(burst_ready[ReadInsn]),
    .beat_valid_i (beat_valid[ReadInsn]),
    .beat_i       (beat),
    .beat_ready_o (beat_ready[ReadInsn]),
    .push_o       (push),
    .insn_o       (fetched),
    .number_o     (fetched_number),
    .full_i       (full)
  );

  vta_queue #(.Neighbours(sides_t'{prev: 1'b0, next: 1'b1})) u_load_queue (
    .clk_i,
    .rst_i,
    .push_i   (push[QueueLoad]),
    .insn_i   (fetched),
    .number_i (fetched_number),
    .full_o   (full[QueueLoad]),
    .tokens_i (sides_t'{prev: 1'b0, next: compute_tokens.prev}),
    .tokens_o (load_tokens),
    .waiting_o(load_waiting),
    .start_o  (started_o[QueueLoad]),
    .insn_o   (load_insn),
    .number_o (load_number),
    .idle_i   (load_idle)
  );

  vta_load #(.BusBytes(BusBytes)) u_load (
    .clk_i,
    .rst_i,
    .start_i      (started_o[QueueLoad]),
    .insn_i       (load_insn),
    .number_i     (load_number),
    .inp_base_i   (bases_i.inp),
    .wgt_base_i   (bases_i.wgt),
    .idle_o       (load_idle),
    .busy_o       (load_busy),
    .burst_valid_o(burst_valid[ReadWgt:ReadInp]),
    .burst_o      (burst[ReadWgt:ReadInp]),
    .burst_ready_i(burst_ready[ReadWgt:ReadInp]),
    .beat_valid_i (beat_valid[ReadWgt:ReadInp]),
    .beat_i       (beat),
    .beat_ready_o (beat_ready[ReadWgt:ReadInp]),
    .read_i       (operands_read),
    .inp_index_i  (inp_index),
    .wgt_index_i  (wgt_index),
    .reader_i     (compute_number),
    .inp_o        (inp),
    .wgt_o        (wgt)
  );

  vta_queue #(.Neighbours(sides_t'{prev: 1'b1, next: 1'b1})) u_compute_queue (
    .clk_i,
    .rst_i,
    .push_i   (push[QueueCompute]),
    .insn_i   (fetched),
    .number_i (fetched_number),
    .full_o   (full[QueueCompute]),
    .tokens_i (sides_t'{prev: load_tokens.next, next: store_tokens.prev}),
    .tokens_o (compute_tokens),
    .waiting_o(compute_waiting),
    .start_o  (started_o[QueueCompute]),
    .insn_o   (compute_insn),
    .number_o (compute_number),
    .idle_i   (compute_idle)
  );

  vta_compute #(.BusBytes(BusBytes)) u_compute (
    .clk_i,
    .rst_i,
    .start_i        (started_o[QueueCompute]),
    .insn_i         (compute_insn),
    .number_i       (compute_number),
    .uop_base_i     (bases_i.uop),
    .acc_base_i     (bases_i.acc),
    .idle_o         (compute_idle),
    .busy_o         (compute_busy),
    .finish_o,
    .burst_valid_o  (burst_valid[ReadAcc:ReadUop]),
    .burst_o        (burst[ReadAcc:ReadUop]),
    .burst_ready_i  (burst_ready[ReadAcc:ReadUop]),
    .beat_valid_i   (beat_valid[ReadAcc:ReadUop]),
    .beat_i         (beat),
    .beat_ready_o   (beat_ready[ReadAcc:ReadUop]),
    .operands_read_o(operands_read),
    .inp_index_o    (inp_index),
    .wgt_index_o    (wgt_index),
    .inp_i          (inp),
    .wgt_i          (wgt),
    .computed_o     (acc_written_o),
    .out_write_o    (out_write),
    .out_index_o    (out_index),
    .out_o          (out)
  );

  vta_queue #(.Neighbours(sides_t'{prev: 1'b1, next: 1'b0})) u_store_queue (
    .clk_i,
    .rst_i,
    .push_i   (push[QueueStore]),
    .insn_i   (fetched),
    .number_i (fetched_number),
    .full_o   (full[QueueStore]),
    .tokens_i (sides_t'{prev: compute_tokens.next, next: 1'b0}),
    .tokens_o (store_tokens),
    .waiting_o(store_waiting),
    .start_o  (started_o[QueueStore]),
    .insn_o   (store_insn),
    .number_o (store_number),
    .idle_i   (store_idle)
  );

  vta_store #(.BusBytes(BusBytes)) u_store (
    .clk_i,
    .rst_i,
    .start_i    (started_o[QueueStore]),
    .insn_i     (store_insn),
    .number_i   (store_number),
    .base_i     (bases_i.out),
    .idle_o     (store_idle),
    .out_write_i(out_write),
    .out_index_i(out_index),
    .out_i      (out),
    .writer_i   (compute_number),
    .aw_valid_o,
    .aw_burst_o,
    .aw_ready_i,
    .w_valid_o,
    .w_data_o,
    .w_strb_o,
    .w_last_o,
    .w_ready_i,
    .b_valid_i
  );

  assign busy_o    = load_busy || compute_busy;
  assign waiting_o = {store_waiting.prev, compute_waiting, load_waiting.next};

  // Nothing lies before load or after store.
  logic unused_sides;
  assign unused_sides = ^{load_tokens.prev, load_waiting.prev,
                          store_tokens.next, store_waiting.next};

endmodule
