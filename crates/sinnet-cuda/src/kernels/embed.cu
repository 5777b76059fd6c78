// Hashed embeddings.

KERNEL widen_ids(unsigned count, unsigned size, unsigned is_signed, const void* ids, u64* wide) {
    EACH_THREAD(i, count) {
        if (size == 8) wide[i] = ((const u64*)ids)[i];
        if (size == 4) wide[i] = is_signed ? u64(((const int*)ids)[i]) : u64(((const unsigned*)ids)[i]);
        if (size == 1) wide[i] = ((const u8*)ids)[i];
    }
}

__device__ u64 finalize(u64 bits) {
    bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccdull;
    bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53ull;
    return bits ^ bits >> 33;
}

// The four rows of an id: the words of its MurmurHash3 x64_128 digest, modulo the row count.
__device__ void table_rows_of(u64 id, unsigned seed, unsigned table_rows, unsigned* keys) {
    u64 block = id * 0x87c37b91114253d5ull, start = seed ^ u64(8);
    u64 low = (start ^ (block << 31 | block >> 33) * 0x4cf5ad432745937full) + start;
    u64 high = finalize(start + low);
    low = finalize(low) + high;
    high += low;
    keys[0] = unsigned(low) % table_rows;
    keys[1] = unsigned(low >> 32) % table_rows;
    keys[2] = unsigned(high) % table_rows;
    keys[3] = unsigned(high >> 32) % table_rows;
}

KERNEL hash_embed(unsigned count, unsigned width, unsigned table_rows, unsigned seed,
                  const T* table, const u64* ids, T* y) {
    EACH_WARP(row, count) {
        unsigned keys[4];
        table_rows_of(ids[row], seed, table_rows, keys);
        EACH_LANE(i, width) {
            y[row * width + i] = table[keys[0] * width + i] + table[keys[1] * width + i]
                               + table[keys[2] * width + i] + table[keys[3] * width + i];
        }
    }
}

KERNEL hash_keys(unsigned count, unsigned table_rows, unsigned seed, const u64* ids, unsigned* keys) {
    EACH_THREAD(i, count) table_rows_of(ids[i], seed, table_rows, keys + 4 * i);
}

// Adds row `i / 4` of `dy` to row `keys[i]` of the table, in the order of `i`.
//
// Atomics would add in any order. Instead each warp owns 32 columns of the table rows that leave
// one remainder when divided by `owners`, a power of two, and looks through all keys for those.
KERNEL scatter_rows(unsigned count, unsigned width, unsigned owners, const unsigned* keys, const T* dy, T* d_table) {
    const unsigned ROWS = WARP / 4, NONE = 0xffffffffu;
    EACH_WARP(task, owners * ((width + WARP - 1) / WARP)) {
        unsigned owner = task & (owners - 1), column = task / owners * WARP + LANE;
        bool has_column = column < width;
        // A frequent word's sum stays in a register until another row turns up.
        unsigned current = NONE;
        T sum = 0;
        for (unsigned first = 0; first < count; first += WARP) {
            unsigned key = first + LANE < count ? keys[first + LANE] : NONE;
            unsigned hits = __ballot_sync(ALL_LANES, key != NONE && (key & (owners - 1)) == owner);
            if (hits == 0) continue;
            // All loads first, so that their latencies overlap.
            T values[ROWS];
            #pragma unroll
            for (unsigned row = 0; row < ROWS; row++) {
                values[row] = has_column && (hits >> 4 * row & 15) ? dy[(first / 4 + row) * width + column] : T(0);
            }
            #pragma unroll
            for (unsigned row = 0; row < ROWS; row++) {
                for (unsigned left = hits & 15u << 4 * row; left != 0; left &= left - 1) {
                    unsigned next = __shfl_sync(ALL_LANES, key, __ffs(left) - 1);
                    if (next != current && has_column) {
                        if (current != NONE) d_table[current * width + column] = sum;
                        sum = d_table[next * width + column];
                    }
                    current = next;
                    sum += values[row];
                }
            }
        }
        if (current != NONE && has_column) d_table[current * width + column] = sum;
    }
}
