// One step of an LSTM, on the `count` rows from `first`.

// A warp for each cell. The first `carried` sequences go on from the rows at `before`, and the others from `start`.
KERNEL lstm_step(unsigned width, unsigned first, unsigned count, unsigned before, unsigned carried,
                 const T* w, const T* start, T* gates, T* cells, T* hidden) {
    EACH_WARP(task, count * width) {
        unsigned sequence = task / width, unit = task % width, row = first + sequence;
        const T* last_cells = sequence < carried ? cells + (before + sequence) * width : start;
        const T* last_hidden = sequence < carried ? hidden + (before + sequence) * width : start + width;
        T sums[4] = {0, 0, 0, 0};
        EACH_LANE(i, width) {
            for (unsigned gate = 0; gate < 4; gate++) sums[gate] += last_hidden[i] * w[(gate * width + unit) * width + i];
        }
        for (T& sum : sums) sum = warp_sum(sum);
        if (LANE != 0) continue;
        for (unsigned gate = 0; gate < 4; gate++) {
            T& slot = gates[(4 * row + gate) * width + unit];
            slot = sums[gate] = gate < 3 ? sigmoid(slot + sums[gate]) : tanh(slot + sums[gate]);
        }
        T cell = cells[row * width + unit] = sums[0] * last_cells[unit] + sums[1] * sums[3];
        hidden[row * width + unit] = tanh(cell) * sums[2];
    }
}

KERNEL lstm_gates_backward(unsigned width, unsigned first, unsigned count, const T* dy, const T* gates, const T* cells,
                           const T* last_cells, T* d_gates, T* d_cells, const T* d_hidden) {
    EACH_THREAD(i, count * width) {
        unsigned at = first * width + i, gate = (first + i / width) * 4 * width + i % width;
        T forget = gates[gate], input = gates[gate + width], output = gates[gate + 2 * width], candidate = gates[gate + 3 * width];
        T squashed = tanh(cells[at]), total = dy[at] + d_hidden[i];
        T d_cell = d_cells[i] + total * output * (1 - squashed * squashed);
        d_gates[gate] = d_cell * last_cells[at] * forget * (1 - forget);
        d_gates[gate + width] = d_cell * candidate * input * (1 - input);
        d_gates[gate + 2 * width] = total * squashed * output * (1 - output);
        d_gates[gate + 3 * width] = d_cell * input * (1 - candidate * candidate);
        d_cells[i] = d_cell * forget;
    }
}

// A warp for each value of `d_hidden = d_gates w`.
KERNEL lstm_hidden_backward(unsigned width, unsigned first, unsigned count, const T* d_gates, const T* w, T* d_hidden) {
    EACH_WARP(task, count * width) {
        T sum = 0;
        EACH_LANE(i, 4 * width) sum += d_gates[(first + task / width) * 4 * width + i] * w[i * width + task % width];
        sum = warp_sum(sum);
        if (LANE == 0) d_hidden[task] = sum;
    }
}
