// One step of an LSTM. The host launches these once for each step, since each needs the one before.
//
// Rows are ordered by step, and within a step by sequence. This step has the `count` rows from
// `first_row`. A row of gates has four parts, each `width` wide, and `w` has a row for each gate value.

const unsigned FORGET = 0, INPUT = 1, OUTPUT = 2, CANDIDATE = 3, GATES = 4;

// A warp for each cell. The gates come in as the input's share of their sums, and leave activated.
//
// The step before has `last_count` rows from `last_first_row`. A sequence that has no row there goes on
// from `start`, which is a row of cells and then a hidden row.
KERNEL lstm_step(unsigned width, unsigned first_row, unsigned count, unsigned last_first_row, unsigned last_count,
                 const T* w, const T* start, T* gates, T* cells, T* hidden) {
    EACH_WARP(task, count * width) {
        unsigned sequence = task / width;
        unsigned unit = task % width;
        unsigned row = first_row + sequence;
        const T* last_cells = sequence < last_count ? cells + (last_first_row + sequence) * width : start;
        const T* last_hidden = sequence < last_count ? hidden + (last_first_row + sequence) * width : start + width;

        // The lanes share the four dot products of the last hidden row with this cell's weights.
        T values[GATES] = {0, 0, 0, 0};
        EACH_LANE(i, width) {
            for (unsigned gate = 0; gate < GATES; gate++) {
                values[gate] += last_hidden[i] * w[(gate * width + unit) * width + i];
            }
        }
        for (T& value : values) value = warp_sum(value);

        // The rest is work for one lane.
        if (LANE != 0) continue;
        for (unsigned gate = 0; gate < GATES; gate++) {
            T& stored = gates[(GATES * row + gate) * width + unit];
            values[gate] = gate < CANDIDATE ? sigmoid(stored + values[gate]) : tanh(stored + values[gate]);
            stored = values[gate];
        }
        T cell = values[FORGET] * last_cells[unit] + values[INPUT] * values[CANDIDATE];
        cells[row * width + unit] = cell;
        hidden[row * width + unit] = tanh(cell) * values[OUTPUT];
    }
}

// The gradient of the gates, with a thread for each cell.
//
// `d_cells` and `d_hidden` have a row for each sequence, with the gradient from the next step. This
// kernel leaves `d_cells` ready for the step before, and the one below does that for `d_hidden`.
KERNEL lstm_gates_backward(unsigned width, unsigned first_row, unsigned count,
                           const T* dy, const T* gates, const T* cells, const T* last_cells,
                           T* d_gates, T* d_cells, const T* d_hidden) {
    EACH_THREAD(i, count * width) {
        unsigned cell_at = first_row * width + i;
        unsigned gates_at = (first_row + i / width) * GATES * width + i % width;
        T forget = gates[gates_at + FORGET * width];
        T input = gates[gates_at + INPUT * width];
        T output = gates[gates_at + OUTPUT * width];
        T candidate = gates[gates_at + CANDIDATE * width];

        T tanh_cell = tanh(cells[cell_at]);
        T d_total = dy[cell_at] + d_hidden[i];
        T d_cell = d_cells[i] + d_total * output * (1 - tanh_cell * tanh_cell);
        d_gates[gates_at + FORGET * width] = d_cell * last_cells[cell_at] * forget * (1 - forget);
        d_gates[gates_at + INPUT * width] = d_cell * candidate * input * (1 - input);
        d_gates[gates_at + OUTPUT * width] = d_total * tanh_cell * output * (1 - output);
        d_gates[gates_at + CANDIDATE * width] = d_cell * input * (1 - candidate * candidate);
        d_cells[i] = d_cell * forget;
    }
}

// `d_hidden = d_gates w`, with a warp for each value.
KERNEL lstm_hidden_backward(unsigned width, unsigned first_row, unsigned count,
                            const T* d_gates, const T* w, T* d_hidden) {
    EACH_WARP(task, count * width) {
        T sum = 0;
        EACH_LANE(i, GATES * width) {
            unsigned row = first_row + task / width;
            unsigned unit = task % width;
            sum += d_gates[row * GATES * width + i] * w[i * width + unit];
        }
        sum = warp_sum(sum);
        if (LANE == 0) d_hidden[task] = sum;
    }
}
