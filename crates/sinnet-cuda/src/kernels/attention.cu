// Multi-head attention, with a warp for each head of each row.
//
// A warp goes through the rows of its sequence in tiles of WARP rows. While it reads a tile, lanes take
// columns, so that the reads are of consecutive memory. In between, each lane holds the score of one
// row of the tile. No score is stored, so the backward pass computes each again: once for its query,
// and once for its key. Every output has one lane that writes it, and no other lane reads it.

// `bounds` has the first row of each sequence, then the row count. `bias` is null if there is none.
#define ATTENTION_PARAMETERS \
    unsigned heads, unsigned head_width, unsigned sequences, unsigned max_length, unsigned bias_radius, \
    double scale, MASK_PARAMETERS, const unsigned* bounds, const T* qkv, const T* bias

// The Head for one `item` of a kernel that declares ATTENTION_PARAMETERS.
#define HEAD_OF(item) \
    Head{(item) / heads, (item) % heads, sequence_around((item) / heads, sequences, bounds), heads, head_width, \
         max_length, bias_radius, T(scale), key_low, key_high, threshold, T(kept_scale), qkv, bias}

// The three parts of a row of `qkv`.
const unsigned QUERY = 0, KEY = 1, VALUE = 2;

struct RowRange {
    unsigned start, end;
};

// The rows of the sequence that has `row`, by binary search.
__device__ RowRange sequence_around(unsigned row, unsigned sequences, const unsigned* bounds) {
    unsigned low = 0;
    unsigned high = sequences;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if (bounds[middle] <= row) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return {bounds[low], bounds[high]};
}

// Up to WARP rows of a sequence, one for each lane.
struct Tile {
    unsigned start, count;

    __device__ bool has_lane() const { return LANE < count; }

    // Lanes that are left over get the first row, so that what they read exists.
    __device__ unsigned lane_row() const { return has_lane() ? start + LANE : start; }
};

__device__ Tile tile_from(unsigned start, RowRange rows) {
    unsigned rows_left = rows.end > start ? rows.end - start : 0;
    return {start, rows_left < WARP ? rows_left : WARP};
}

#define EACH_TILE(tile, rows) \
    for (Tile tile = tile_from((rows).start, rows); tile.count > 0; tile = tile_from(tile.start + WARP, rows))

// The `width` columns that one head has in a matrix whose rows are `stride` values apart.
struct HeadColumns {
    const T* first;
    unsigned stride, width;

    __device__ const T* row(unsigned number) const { return first + number * stride; }

    // Gives each lane the dot product of `vector` and its row of the tile. Every lane must call this.
    //
    // Its callers share one copy, since the kernels are compiled whenever a program opens a GPU.
    __attribute__((noinline)) __device__ T dots(Tile tile, const T* vector) const {
        T sums[WARP] = {};
        EACH_LANE(i, width) {
            T value = vector[i];
            #pragma unroll
            for (unsigned k = 0; k < WARP; k++) {
                if (k < tile.count) sums[k] += value * row(tile.start + k)[i];
            }
        }
        // Each lane has a share of every row's sum. In a round it hands half of its shares to a partner, and
        // gets the partner's shares of the other half. That takes a fifth of the shuffles of `warp_sum`.
        #pragma unroll
        for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
            bool keeps_upper_half = LANE & distance;
            #pragma unroll
            for (unsigned k = 0; k < WARP / 2; k++) {
                if (k >= distance) continue;
                T kept = keeps_upper_half ? sums[k + distance] : sums[k];
                T handed_over = keeps_upper_half ? sums[k] : sums[k + distance];
                sums[k] = kept + __shfl_xor_sync(ALL_LANES, handed_over, distance);
            }
        }
        return sums[0];
    }

    // Adds each row of the tile, times the `factor` of its lane, to `total`. Every lane must call this.
    __device__ void add_weighted(Tile tile, T factor, T* total) const {
        // This is not EACH_LANE, since lanes without a column must take part in the shuffles too.
        for (unsigned i = LANE; i - LANE < width; i += WARP) {
            T sum = 0;
            for (unsigned k = 0; k < tile.count; k++) {
                T row_factor = __shfl_sync(ALL_LANES, factor, k);
                if (i < width) sum += row_factor * row(tile.start + k)[i];
            }
            if (i < width) total[i] += sum;
        }
    }
};

// One head of one row.
struct Head {
    unsigned row, number;
    RowRange sequence;
    unsigned heads, width, max_length, bias_radius;
    T scale;
    unsigned key_low, key_high, threshold;
    T kept_scale;
    const T* qkv;
    const T* bias;

    // Where `qkv` and its gradient have this head's `part` of the row.
    __device__ unsigned in_qkv(unsigned part) const { return ((3 * row + part) * heads + number) * width; }

    __device__ HeadColumns of_qkv(unsigned part) const {
        return {qkv + (part * heads + number) * width, 3 * heads * width, width};
    }

    __device__ HeadColumns of_output(const T* y) const { return {y + number * width, heads * width, width}; }

    // The row of the bias for two rows of the sequence.
    __device__ unsigned bias_row(unsigned query, unsigned key) const {
        if (key + bias_radius <= query) return 0;
        if (key >= query + bias_radius) return 2 * bias_radius;
        return key + bias_radius - query;
    }

    __device__ T score(unsigned query, unsigned key, T dot) const {
        return bias ? dot * scale + bias[bias_row(query, key) * heads + number] : dot * scale;
    }

    // The score of this row's query for each lane's key. Every lane must call this.
    __device__ T scores_for(Tile keys) const {
        return score(row, keys.lane_row(), of_qkv(KEY).dots(keys, qkv + in_qkv(QUERY)));
    }

    // What dropout multiplies a weight by. The position may wrap around, as it does on the CPU.
    __device__ T mask(unsigned query, unsigned key) const {
        unsigned position = (query * heads + number) * max_length + key - sequence.start;
        return mask_bits(key_low, key_high, position) >= threshold ? kept_scale : T(0);
    }
};

// A softmax that sees its scores a tile at a time. Its sums are relative to the largest score so far.
struct RunningSoftmax {
    // This starts out finite, so that a tile whose scores are all minus infinity makes no NaN.
    T largest = T(sizeof(T) == sizeof(double) ? -1.79e308 : -3.4e38);
    T total = 0;
    // The factor that brings sums over earlier tiles in line with the last one.
    T correction = 0;

    // Returns the weight of the lane's score, not yet divided by the total. Every lane must call this.
    __device__ T add(Tile tile, T score) {
        T new_largest = fmax(largest, warp_max(tile.has_lane() ? score : largest));
        correction = exp(largest - new_largest);
        largest = new_largest;
        T weight = tile.has_lane() ? exp(score - largest) : T(0);
        total = total * correction + warp_sum(weight);
        return weight;
    }
};

// What the backward pass needs to know of all keys of one query.
struct QuerySummary {
    T largest, total;
    // The gradients of its weights, averaged with those weights.
    T mean_gradient;

    __device__ T weight(T score) const { return exp(score - largest) / total; }

    // Raising one score lowers all other weights.
    __device__ T d_score(T score, T d_weight) const { return weight(score) * (d_weight - mean_gradient); }
};

// `y` must start as zeros.
KERNEL attention(ATTENTION_PARAMETERS, T* y) {
    EACH_WARP(item, bounds[sequences] * heads) {
        Head head = HEAD_OF(item);
        T* output = y + item * head_width;
        RunningSoftmax softmax;
        EACH_TILE(keys, head.sequence) {
            T weight = softmax.add(keys, head.scores_for(keys));
            EACH_LANE(i, head_width) output[i] *= softmax.correction;
            head.of_qkv(VALUE).add_weighted(keys, weight * head.mask(head.row, keys.lane_row()), output);
        }
        EACH_LANE(i, head_width) output[i] /= softmax.total;
    }
}

// The gradient of the weight that this row's query has for each lane's key. Every lane must call this.
__device__ T d_weights_for(const Head& head, Tile keys, const T* dy) {
    T d_dropped = head.of_qkv(VALUE).dots(keys, head.of_output(dy).row(head.row));
    return d_dropped * head.mask(head.row, keys.lane_row());
}

__device__ QuerySummary summarize_query(const Head& head, const T* dy) {
    RunningSoftmax softmax;
    T gradient_sum = 0;
    EACH_TILE(keys, head.sequence) {
        T weight = softmax.add(keys, head.scores_for(keys));
        gradient_sum = gradient_sum * softmax.correction + warp_sum(weight * d_weights_for(head, keys, dy));
    }
    return {softmax.largest, softmax.total, gradient_sum / softmax.total};
}

// The gradient of each query, and a summary for `attention_key_gradients`.
//
// `bias_terms` is (rows, 2 * bias_radius + 1, heads), or null. Its sum over rows is the bias's gradient.
// It and `d_qkv` must start as zeros.
KERNEL attention_query_gradients(ATTENTION_PARAMETERS, const T* dy, T* d_qkv, QuerySummary* summaries, T* bias_terms) {
    EACH_WARP(item, bounds[sequences] * heads) {
        Head head = HEAD_OF(item);
        QuerySummary summary = summarize_query(head, dy);
        if (LANE == 0) summaries[item] = summary;

        // Each row of the bias serves one key, except that the first and the last serve all that are further.
        unsigned last_bias_row = 2 * bias_radius;
        unsigned terms_start = head.row * (last_bias_row + 1) * heads + head.number;
        T far_before = 0;
        T far_after = 0;
        EACH_TILE(keys, head.sequence) {
            T score = head.scores_for(keys);
            T d_score = summary.d_score(score, d_weights_for(head, keys, dy));
            head.of_qkv(KEY).add_weighted(keys, d_score * head.scale, d_qkv + head.in_qkv(QUERY));

            if (!bias_terms || !keys.has_lane()) continue;
            unsigned bias_row = head.bias_row(head.row, keys.lane_row());
            if (bias_row == 0) {
                far_before += d_score;
            } else if (bias_row == last_bias_row) {
                far_after += d_score;
            } else {
                bias_terms[terms_start + bias_row * heads] = d_score;
            }
        }

        far_before = warp_sum(far_before);
        far_after = warp_sum(far_after);
        if (bias_terms && LANE == 0) {
            bias_terms[terms_start] += far_before;
            bias_terms[terms_start + last_bias_row * heads] += far_after;
        }
    }
}

// The gradients of each key and value, which must start as zeros. Here the tiles are of queries.
KERNEL attention_key_gradients(ATTENTION_PARAMETERS, const T* dy, const QuerySummary* summaries, T* d_qkv) {
    EACH_WARP(item, bounds[sequences] * heads) {
        Head head = HEAD_OF(item);
        EACH_TILE(queries, head.sequence) {
            unsigned query = queries.lane_row();
            QuerySummary summary = summaries[query * heads + head.number];
            T mask = head.mask(query, head.row);
            T score = head.score(query, head.row, head.of_qkv(QUERY).dots(queries, qkv + head.in_qkv(KEY)));
            T d_weight = head.of_output(dy).dots(queries, qkv + head.in_qkv(VALUE)) * mask;

            T d_dot = summary.d_score(score, d_weight) * head.scale;
            head.of_qkv(QUERY).add_weighted(queries, d_dot, d_qkv + head.in_qkv(KEY));
            head.of_output(dy).add_weighted(queries, summary.weight(score) * mask, d_qkv + head.in_qkv(VALUE));
        }
    }
}
